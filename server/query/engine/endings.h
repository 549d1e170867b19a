/* endings.h: applies the filters on lifetime and on the time of the free, which go by the free that ends an allocation.
 * It takes a span of blocks at a time, since a chunk of far frees bears on many. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_ENDINGS_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_ENDINGS_H

#include "server/query/engine/block_bits.h"
#include "server/query/engine/context.h"

/* A far free that passes or not by when in its block the allocation was made. */
struct doubt {
    uint64_t freed_ns;
    uint32_t earlier, allocation; /* The number of the block's doubt before, and an index in the block. */
};

struct endings {
    struct query *q;
    struct block_span span;
    struct block_endings {
        struct block_bits far; /* Those that pass by a free in a later block. */
        bool has_far;
        size_t last_doubt; /* Numbered from 1. */
    } * blocks;
    ARRAY(struct doubt) doubts;
    size_t last_block;
    int rc;
};

static inline bool endings_are_asked(const struct selection *s)
{
    return s->by_freed || s->by_lifetime;
}

/* For blocks that are not folded, in a view that has its bounds. Call endings_free() even after a failure. */
int endings_gather(struct endings *e, struct query *q, struct block_span span);
void endings_free(struct endings *e);

/* False if none of the block's allocations passes. It reads nothing. */
bool endings_may_pass(const struct endings *e, size_t block);

int endings_find(const struct endings *e, size_t block, struct block_bits *out);

/* The same for a folded block, which has just been read, by the index of each row. */
int endings_find_kept(struct query *q, size_t block, struct block_bits *out);

#endif
