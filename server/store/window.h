/* window.h: the table `window`, and the counters that stand for the records before it. docs/file-format.md has the
 * format under "A folded session". */
#ifndef HEAPWIRE_SERVER_STORE_WINDOW_H
#define HEAPWIRE_SERVER_STORE_WINDOW_H

#include "proto/base/keep.h"
#include "server/store/moment.h"
#include "server/store/store.h"

struct window {
    struct keep keep;
    struct moment start;   /* The file has every record from here on. Those before it are all before its time. */
    uint64_t block_number; /* Of the block that begins there. */
    uint64_t mark_count;   /* The rows of `marks` that folding has passed. */
    /* Before the window, counters and history are known at the multiples of these. The first divides the second. */
    uint64_t counter_step_ns, history_step_ns;
    uint64_t least_rank;          /* History is known at the marks of this rank and above. */
    uint64_t removed_chunk_count; /* The holes in the ids of chunks. */
    uint64_t older_frees_ns;      /* LIST_OLDER_FREES is whole from this time on. */
    uint64_t join_bytes;          /* If not 0, LIST_EXTENTS has joined stretches this far apart, and not a page. */
};

/* *has_row, unless NULL, tells whether the file has the row. Without it the window is the whole session. */
int window_read(struct store *s, struct window *out, bool *has_row, struct heapwire_error *err);
int window_write(struct store *s, const struct window *w, struct heapwire_error *err);

static inline bool window_is_folded(const struct window *w)
{
    return w->start.time_ns != 0;
}

/* A row of `folded_counters`: what one allocator did in one interval, which lasts up to the next one's start. */
struct folded_counter {
    uint64_t position, next_id; /* Of the interval's start. */
    uint64_t allocator;
    uint64_t first_ns, last_ns; /* Of the interval's records, whatever their allocator. */
    uint64_t allocation_count, free_count, end_bytes, peak_bytes;
    struct moment peak;
};

struct folded_counters {
    ARRAY_FIELDS(struct folded_counter);
};

/* Replaces the contents of out with all rows, by position, and checks them. The caller frees out->items. */
int window_read_counters(struct store *s, const struct window *w, size_t allocator_count, struct folded_counters *out,
                         struct heapwire_error *err);
int window_add_counter(struct store *s, const struct folded_counter *row, struct heapwire_error *err);

/* About how many rows `frames`, `waits`, `virtual_calls` and `process_memory` have from that time on. */
int window_count_rows(struct store *s, uint64_t from_ns, uint64_t *out, struct heapwire_error *err);

#endif
