/* context.h: what every query works with: the view, the selection as resolved in it, and memory that dies with it. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_CONTEXT_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_CONTEXT_H

#include "server/query/engine/id_set.h"
#include "server/query/engine/sink.h"
#include "server/query/view/view.h"

/* The allocations that a snapshot found lost, or those that it found kept. */
struct reach {
    const struct snapshot *snapshot; /* NULL if the selection asks for neither. */
    struct id_set ids;
    bool *blocks;   /* By block: it has the record of one of them. */
    bool has_pools; /* Some are a pool's, and so may have been freed in part before the snapshot. */
    bool is_alone;  /* Nothing else in the selection needs a scan. */
};

struct selection {
    struct moment from, to; /* In order, and both at or before the horizon. */
    struct moment horizon;  /* Where the capture is taken to end. */
    uint64_t at_snapshot;   /* The number of the one that at_time names, or 0. */
    bool *allocators;       /* By id. Choosing `heap` chooses each Windows heap too. */
    bool names_allocators;
    bool *stacks; /* By node. NULL if there is no filter. */
    bool *tags;   /* By id. NULL if none is named. */

    /* These cannot be answered from totals. */
    bool needs_scan, by_freed, by_lifetime;
    struct moment freed_from, freed_to;
    struct bounds lifetime_ns, size_bytes;
    struct map threads, user_data; /* Empty: any. */
    struct reach reach;
};

/* A zeroed one with view and err set is ready. */
struct query {
    struct view *view;
    const struct query_sink *sink; /* May be NULL. */
    struct heapwire_error *err;
    struct selection selection;
    struct arena arena;
};

void query_free(struct query *q);

/* Reports progress, and fails if the query is to stop. */
int query_progress(struct query *q, const char *activity, uint64_t done, uint64_t total);

#endif
