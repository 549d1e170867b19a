/* indexes.h: what a session keeps beside its blocks, so that a query need not read them: checkpoints of the
 * totals, the survivors, and the frees that lie in a later block than their allocation. */
#ifndef HEAPWIRE_SERVER_QUERY_VIEW_INDEXES_H
#define HEAPWIRE_SERVER_QUERY_VIEW_INDEXES_H

#include "server/store/block_reader.h"
#include "server/store/chunks.h"
#include "server/store/survivors.h"

struct view;

struct indexes {
    struct chunk_directory checkpoints, stored_survivors, far_frees;
    struct chunk_reader reader;
    struct block_reader times; /* For the far frees that have theirs only in their block. */
    size_t times_block_plus_1;
    struct survivors *survivors; /* In memory, for a session that has none stored. */
};

int indexes_read_directories(struct view *v, struct heapwire_error *err); /* For view_need_contents(). */

struct far_free {
    uint64_t id, position, time_ns, bytes;
    uint32_t site; /* The allocation's. */
    uint8_t kind;
};

struct far_search {
    uint64_t first_id, end_id;
    uint64_t from_position, to_position;
    bool (*wants)(void *context, const struct chunk *chunk); /* If set, it can rule out more chunks. */
    bool kept_suffice; /* Before the window, only the frees of kept allocations are needed. Otherwise it is refused. */
    bool needs_times;  /* Without it, time_ns may be 0. */
};

/* Visits the frees at those positions that take from those allocations from a later block. */
typedef void far_free_fn(void *context, const struct far_free *far);
int far_frees_visit(struct view *v, struct far_search search, far_free_fn *visit, void *context,
                    struct heapwire_error *err);

#endif
