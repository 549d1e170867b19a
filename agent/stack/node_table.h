/* node_table.h: the node of each stack by its hash, which is not 0. Threads: as for table.h.
 *
 * A program with many stacks misses the cache here, and a wrong guess at a branch would keep the processor from going
 * on meanwhile. So a bucket is one cache line, and is searched without one. */
#ifndef HEAPWIRE_AGENT_STACK_NODE_TABLE_H
#define HEAPWIRE_AGENT_STACK_NODE_TABLE_H

#include "agent/platform.h"
#include "agent/stack/table.h"
#include "proto/wire/varint.h"

enum { NODE_BUCKET_KEYS = 5 };

/* It fills from the front. Once it is full, further keys go to the next. */
struct node_bucket {
    _Alignas(64) _Atomic uint64_t keys[NODE_BUCKET_KEYS];
    _Atomic uint32_t nodes[NODE_BUCKET_KEYS];
    uint32_t count;
};

struct node_table {
    _Alignas(64) _Atomic(char *) layout; /* As in struct table. */
    _Alignas(64) size_t count;
    struct node_bucket no_buckets[2];
};

#define NODE_TABLE_EMPTY(self)                                                                                         \
    {                                                                                                                  \
        .layout = (char *)(self).no_buckets + TABLE_SHIFT_MASK                                                         \
    }

bool node_table_add(struct node_table *table, uint64_t key, uint32_t node); /* False if memory ran out. */

/* Only a key's upper bits choose its bucket. */
static inline void node_table_prefetch(struct node_table *table, uint64_t key)
{
    char *layout = atomic_load_explicit(&table->layout, memory_order_relaxed);
    unsigned shift = (uintptr_t)layout & TABLE_SHIFT_MASK;
    platform_prefetch_for_write((uintptr_t)((struct node_bucket *)(layout - shift) + (key >> shift)));
}

/* The key's node, or 0. */
static inline uint32_t node_table_get(struct node_table *table, uint64_t key)
{
    char *layout = atomic_load_explicit(&table->layout, memory_order_acquire);
    unsigned shift = (uintptr_t)layout & TABLE_SHIFT_MASK;
    struct node_bucket *buckets = (struct node_bucket *)(layout - shift);
    for (size_t at = key >> shift;; at = (at + 1) & (UINT64_MAX >> shift)) {
        struct node_bucket *b = &buckets[at];
        unsigned matches = 0;
#ifdef __GNUC__
#pragma GCC unroll 5
#endif
        for (unsigned i = NODE_BUCKET_KEYS; i--;)
            matches = 2 * matches + (atomic_load_explicit(&b->keys[i], memory_order_acquire) == key);
        if (PLATFORM_LIKELY(matches))
            return atomic_load_explicit(&b->nodes[bits_lowest(matches)], memory_order_relaxed);
        if (!atomic_load_explicit(&b->keys[NODE_BUCKET_KEYS - 1], memory_order_relaxed)) return 0;
    }
}

#endif
