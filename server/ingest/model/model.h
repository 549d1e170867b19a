/* model.h: what is live in the title. It takes events in their final order, matches frees to allocations by the rules
 * of docs/meanings.md, and hands both to the recorder. After a failure it is fit only to be freed.
 * Threads: one at a time. */
#ifndef HEAPWIRE_SERVER_INGEST_MODEL_MODEL_H
#define HEAPWIRE_SERVER_INGEST_MODEL_MODEL_H

#include "server/ingest/model/arenas.h"
#include "server/ingest/model/event.h"
#include "server/ingest/model/failures.h"
#include "server/ingest/model/heap_list.h"
#include "server/ingest/model/page_state.h"
#include "server/ingest/model/spare_slots.h"
#include "server/ingest/model/stand_ins.h"
#include "server/ingest/model/unmatched.h"
#include "server/store/survivors.h"

/* The session's counts, as the table `session` has them. */
struct counts {
    uint64_t events, unmatched_frees, superseded, custom_superseded, late_frees, frames, wait_ns;
    uint64_t ambiguous_frees; /* Of a custom allocator, that could mean more than one block. */
    uint64_t unknown_events;  /* Of kinds that this collector does not know. */
};

/* Some frees of a racing pool can be read as those of whole blocks or of parts. They are taken as whole until the pool
 * shows that it frees parts, and from then on none of those guesses can be relied on. */
struct pool {
    bool frees_parts;
    uint32_t superseding_thread; /* The only one that has superseded a range, or 0, or SEVERAL_THREADS. */
    uint64_t guess_count;        /* Not yet in counts.ambiguous_frees. */
    struct stand_ins stand_ins;
    struct arenas arenas;
    struct spare_slots spare;
};

struct model {
    struct recorder recorder;
    struct heap_table heap;
    struct heap_list listed_heap; /* Give it back before an event or a census. */
    struct arenas heap_arenas;
    bool has_released_members; /* Since they were last saved, blocks have left an arena and lived on. */
    uint64_t now_ns;           /* Of the last event. */
    struct counts counts;
    struct failures failures;
    struct unmatched unmatched;

    ARRAY(struct spans) spans; /* By allocator. Those of heaps stay empty. */
    ARRAY(struct pool) pools;  /* By allocator. */
    struct superseded superseded;
    struct taken_list taken;

    uint64_t page_bytes;
    struct page_state pages;
};

int model_init(struct model *m, struct store *store, uint64_t page_bytes, uint32_t block_records,
               struct heapwire_error *err);
void model_free(struct model *m); /* Call it even after a failure of model_init(). */

int model_apply(struct model *m, struct event *const *events, size_t count, struct heapwire_error *err);

/* For events of equal time: a free of something live fits now, and so does an allocation of what is not. A call
 * that is meant to go over live pages can wait for their free, but does no harm. The best fit comes first. */
enum fit { FIT_NOW, FIT_OVERLAYS, FIT_UNMATCHED_FREE, FIT_SUPERSEDES };
enum fit model_fit(struct model *m, const struct event *e);

/* What the tables of live blocks and of stacks take. */
uint64_t model_memory_bytes(const struct model *m);

/* Both fill an empty set with what is live. The second makes one to be saved, and leaves the model fit only to be
 * freed. */
int model_copy_survivors(const struct model *m, struct survivors *out, struct heapwire_error *err);
int model_take_survivors(struct model *m, struct survivors *out, struct heapwire_error *err);

/* The parts of model_apply(), in custom.c and pages.c. */
int custom_apply(struct model *m, const struct event *e, struct heapwire_error *err);
int pages_apply(struct model *m, const struct event *e, struct heapwire_error *err);

/* Whether the call may be given pages that are in use, so that finding some there shows no missed free. */
bool pages_may_overlay(const struct event *e);

#endif
