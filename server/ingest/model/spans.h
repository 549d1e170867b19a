/* spans.h: the live allocations of one allocator whose frees can take any bytes: a custom one, or pages.
 * It keeps the books only. The caller records what was taken. A zeroed set is empty. */
#ifndef HEAPWIRE_SERVER_INGEST_MODEL_SPANS_H
#define HEAPWIRE_SERVER_INGEST_MODEL_SPANS_H

#include "server/ingest/model/range_map.h"
#include "server/ingest/write/recorder.h"
#include "server/store/survivors.h"

/* An allocation as it was made. Its bytes lie in [address, end), and need not fill that. */
struct span {
    struct allocation_ref ref;
    uint64_t address, end, size_bytes;
};

/* What one call took from one allocation. */
struct taken {
    struct span from;
    uint64_t address, size_bytes;
    bool leaves; /* Some of it is still live. */
};

struct taken_list {
    ARRAY_FIELDS(struct taken);
};

/* An allocation that is not one whole range: it is partly freed, made of several ranges, or empty. */
struct split {
    struct span span; /* Its id is 0 if the entry is unused. */
    uint64_t left_bytes;
    uint32_t older; /* The number of the next older one made at the same address, or of the next unused entry. */
    uint32_t taken_index;
};

struct spans {
    struct range_map ranges;
    ARRAY(struct split) splits; /* Numbered from 1. */
    struct map newest_split;    /* By address. */
    uint32_t unused_split;
};

/* The ranges, in order, must overlap nothing that is live. There are none for an empty allocation. */
int spans_add(struct spans *s, const struct span *span, const struct range *ranges, size_t range_count,
              struct heapwire_error *err);

/* Each of these replaces the contents of out, with one entry per allocation. */
int spans_take_range(struct spans *s, uint64_t start, uint64_t end, struct taken_list *out, struct heapwire_error *err);
int spans_take_rest(struct spans *s, const struct span *span, struct taken_list *out, struct heapwire_error *err);
int spans_take_all(struct spans *s, struct taken_list *out, struct heapwire_error *err);

/* As spans_take_range(), but adds to what the same call has taken so far. */
int spans_take_more(struct spans *s, uint64_t start, uint64_t end, struct taken_list *out, struct heapwire_error *err);

/* The newest allocation made at the address of which something is left. */
bool spans_newest_at(struct spans *s, uint64_t address, struct span *out);

void spans_visit(const struct spans *s, live_block_fn *visit, void *context);
void spans_visit_splits(const struct spans *s, live_block_fn *visit, void *context);

/* Passes the splits. The blocks tell all about the other allocations. */
void spans_pass_splits(struct spans *s, size_t site_count, struct state_stream *state);

/* The allocation as it was made, if it is a split. Otherwise NULL. */
const struct span *spans_find_split(const struct spans *s, uint64_t address, uint64_t id);

void spans_free(struct spans *s);

/* Records each entry as a free. kind is 0 or RECORD_SUPERSEDED. */
void taken_record(const struct taken_list *list, struct recorder *r, const struct origin *o, uint32_t allocator,
                  unsigned kind, uint64_t detail);

#endif
