/* source.h: a session as the virtual tables read it. It keeps the blocks used last, so that its memory does not grow
 * with the session or with the number of cursors. Threads: one at a time. */
#ifndef HEAPWIRE_SERVER_SQL_TABLES_SOURCE_H
#define HEAPWIRE_SERVER_SQL_TABLES_SOURCE_H

#include "server/query/engine/selection.h"
#include "server/sql/tables/verdict_cache.h"

/* What can be worked out about a block beyond its records. */
enum {
    SOURCE_UNFREED = 1,
    SOURCE_FREED_TIMES = 2,
    SOURCE_FREES_BY_ID = 4,
    SOURCE_FREE_ADDRESSES = 8, /* Every free in `records` has its address. */
    SOURCE_LATER_BLOCKS = 16,
};

struct source_block {
    size_t number_plus_1;
    unsigned parts;
    uint64_t used_at;
    struct block_info info;
    struct record records[BLOCK_RECORDS];

    /* Indexes into records. */
    uint16_t allocations[BLOCK_RECORDS], frees[BLOCK_RECORDS], frees_by_id[BLOCK_RECORDS];
    size_t free_count;

    /* A folded block has only its kept allocations, and `info` counts those. */
    bool is_folded;

    /* As `allocations`. */
    bool is_unfreed[BLOCK_RECORDS];
    uint64_t unfreed_bytes[BLOCK_RECORDS];
    uint64_t freed_ns_plus_1[BLOCK_RECORDS];

    /* The later blocks that free some of an allocation: its index << 32 | the block, in order. */
    ARRAY(uint64_t) later_blocks;
    bool has_too_many_later_blocks;
};

/* The index of an allocation in the block, or the count of them if it is folded and not kept. */
size_t source_find_allocation(const struct source_block *b, uint64_t id);

enum { SOURCE_KEPT_BLOCKS = 32 };

/* A zeroed one with q set is ready. The query has everything selected. */
struct source {
    struct query *q;
    /* If set, it is called before a cursor opens while no other is open, and may put another session in q. */
    int (*refresh)(struct source *s);
    size_t cursor_count;
    bool is_reading; /* The thread is in the session's own SQLite connection, not in the one that has the tables. */
    bool has_failed; /* q->err has the cause, and nothing more is read until source_clear(). */

    struct source_block *kept[SOURCE_KEPT_BLOCKS];
    uint64_t clock;
    bool *blocks_with_unfreed, *used_stacks;
    char **tag_paths; /* By tag, or NULL. They are in tag_arena. */
    struct arena tag_arena;
    size_t tag_bytes;
    struct block_span window; /* The blocks whose allocations are in window_freed_ns_plus_1. */
    ARRAY(uint64_t) window_freed_ns_plus_1;
    struct verdict_cache verdicts;
};

int source_fetch_block(struct source *s, size_t number, unsigned parts, struct source_block **out);

/* Points *held, which is NULL or the result of an earlier call, at a block with these parts. It is valid until the next
 * call on the source. */
static inline int source_hold_block(struct source *s, size_t number, unsigned parts, struct source_block **held)
{
    struct source_block *b = *held;
    if (!b || b->number_plus_1 != number + 1 || (parts & ~b->parts)) return source_fetch_block(s, number, parts, held);
    b->used_at = ++s->clock;
    return 0;
}

struct block_list {
    ARRAY_FIELDS(uint32_t);
};

/* Replaces the list with the blocks, in order, that may have frees of the allocations [first_id, end_id). Those exist,
 * and are at least one. Folded blocks are left out. */
int source_find_frees(struct source *s, uint64_t first_id, uint64_t end_id, struct block_list *out);

int source_need_unfreed(struct source *s); /* Fills blocks_with_unfreed. */
int source_need_stacks(struct source *s);  /* Fills the view's names, and used_stacks by node. */

/* "" for tag 0. It is valid until the next call. */
int source_tag_path(struct source *s, uint32_t tag, const char **out);

/* As query_use_snapshot(), verdict_cache_rows() and verdict_cache_root_ids(). */
int source_use_snapshot(struct source *s, uint64_t number, struct snapshot **out);
int source_verdicts(struct source *s, const struct chunk *chunk, const struct verdict **out);
int source_root_ids(struct source *s, const struct snapshot *snapshot, const uint32_t **out);

/* Forgets all that it has read. No cursor may be open. */
void source_clear(struct source *s);

#endif
