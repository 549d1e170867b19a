#include "agent/stack/node_table.h"

enum { FIRST_SHIFT = 64 - 8, MOST_KEYS_PER_BUCKET = 3 };

struct view {
    struct node_bucket *buckets;
    size_t capacity;
    unsigned shift;
};

static struct view view_of(char *layout)
{
    unsigned shift = (uintptr_t)layout & TABLE_SHIFT_MASK;
    return (struct view){(struct node_bucket *)(layout - shift), (UINT64_MAX >> shift) + 1, shift};
}

static inline void store(struct view view, uint64_t key, uint32_t node)
{
    size_t at = key >> view.shift;
    while (view.buckets[at].count == NODE_BUCKET_KEYS) at = (at + 1) & (view.capacity - 1);
    struct node_bucket *b = &view.buckets[at];
    atomic_store_explicit(&b->nodes[b->count], node, memory_order_relaxed);
    atomic_store_explicit(&b->keys[b->count], key, memory_order_release);
    b->count++;
}

static PLATFORM_NOINLINE bool grow(struct node_table *table)
{
    struct view old = view_of(table->layout);
    bool is_first = old.buckets == table->no_buckets;
    unsigned shift = is_first ? FIRST_SHIFT : old.shift - 1;
    char *pages = platform_map_table(sizeof(struct node_bucket) << (64 - shift));
    if (!pages) return false;
    struct view grown = view_of(pages + shift);
    for (struct node_bucket *b = old.buckets; b < old.buckets + old.capacity; b++)
        for (uint32_t i = 0; i < b->count; i++) store(grown, b->keys[i], b->nodes[i]);
    table->layout = pages + shift;
    /* Readers may still be in the old buckets, so those stay mapped. */
    if (!is_first) platform_discard(old.buckets, old.capacity * sizeof *old.buckets);
    return true;
}

bool node_table_add(struct node_table *table, uint64_t key, uint32_t node)
{
    bool is_full = !table->count || table->count >= view_of(table->layout).capacity * MOST_KEYS_PER_BUCKET;
    if (is_full && !grow(table)) return false;
    store(view_of(table->layout), key, node);
    table->count++;
    return true;
}
