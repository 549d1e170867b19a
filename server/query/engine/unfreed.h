/* unfreed.h: finds what becomes of allocations without reading the blocks in between. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_UNFREED_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_UNFREED_H

#include "server/query/engine/context.h"

/* Some bytes of an allocation that are live at the horizon. Of one allocation's pieces, exactly one `counts`. */
struct piece {
    uint64_t id, bytes;
    uint32_t site;
    bool counts;
};

/* It must not read a block or a chunk. */
typedef void piece_fn(void *context, const struct piece *piece);

/* Visits, in no order, the pieces of the allocations [first_id, end_id), which are all made before the horizon: what
 * survives to the end, and what frees at or after the horizon take. */
int unfreed_visit(struct query *q, uint64_t first_id, uint64_t end_id, piece_fn *visit, void *context);

/* Only what survives to the end, whatever the horizon. */
int unfreed_visit_survivors(struct query *q, uint64_t first_id, uint64_t end_id, piece_fn *visit, void *context);

/* If a record of the block just read takes bytes from an allocation of that same block, gives those bytes. */
bool unfreed_near_piece(const struct view *v, size_t block, const struct record *r, struct piece *out);

struct far_free {
    uint64_t id, position, time_ns, bytes;
    uint32_t site; /* The allocation's. */
    uint8_t kind;
};

struct far_search {
    uint64_t first_id, end_id;
    uint64_t from_position, to_position;
    bool (*wants)(void *context, const struct chunk *chunk); /* If set, it can rule out more chunks. */
};

/* Visits the frees at those positions that take from those allocations from a later block. */
typedef void far_free_fn(void *context, const struct far_free *far);
int far_frees_visit(struct view *v, struct far_search search, far_free_fn *visit, void *context,
                    struct heapwire_error *err);

#endif
