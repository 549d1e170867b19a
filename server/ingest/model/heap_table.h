/* heap_table.h: the live heap blocks by address. It is split into shards that grow one at a time, so that growing never
 * needs room for two whole tables. */
#ifndef HEAPWIRE_SERVER_INGEST_MODEL_HEAP_TABLE_H
#define HEAPWIRE_SERVER_INGEST_MODEL_HEAP_TABLE_H

#include <stddef.h>
#include <stdint.h>

#include "proto/base/error.h"

enum { HEAP_SHARD_BITS = 2, HEAP_SHARDS = 1 << HEAP_SHARD_BITS, HEAP_ID_BITS = 44, HEAP_SIZE_BITS = 52 };

struct heap_block {
    uint64_t address;
    uint64_t id_and_size; /* The id, under the size's upper bits. 0 in an empty slot. */
    uint32_t size_low, site;
};

struct heap_shard {
    struct heap_block *slots;
    uint32_t capacity, room; /* It must grow when room is 0. */
};

struct heap_table {
    struct heap_shard shards[HEAP_SHARDS];
};

int heap_table_init(struct heap_table *t, struct heapwire_error *err); /* Free it even after a failure. */
void heap_table_free(struct heap_table *t);
int heap_shard_grow(struct heap_shard *shard, struct heapwire_error *err);
uint32_t heap_shard_count(const struct heap_shard *shard);
void heap_shard_free(struct heap_shard *shard);

static inline struct heap_block heap_block_make(uint64_t address, uint64_t size_bytes, uint64_t id, uint32_t site)
{
    return (struct heap_block){address, id | size_bytes >> 32 << HEAP_ID_BITS, (uint32_t)size_bytes, site};
}

static inline uint64_t heap_block_id(const struct heap_block *b)
{
    return b->id_and_size & (((uint64_t)1 << HEAP_ID_BITS) - 1);
}

static inline uint64_t heap_block_size(const struct heap_block *b)
{
    return b->id_and_size >> HEAP_ID_BITS << 32 | b->size_low;
}

/* One multiplication alone would line up blocks that are evenly spaced, for some spacings. */
static inline uint64_t heap_hash(uint64_t address)
{
    uint64_t x = address * 0x9e3779b97f4a7c15U;
    return (x ^ x >> 32) * 0xbf58476d1ce4e5b9U;
}

static inline struct heap_shard *heap_shard_of(struct heap_table *t, uint64_t hash)
{
    return &t->shards[hash >> (64 - HEAP_SHARD_BITS)];
}

static inline struct heap_block *heap_home(const struct heap_shard *shard, uint64_t hash)
{
    return &shard->slots[(hash << HEAP_SHARD_BITS >> 32) * shard->capacity >> 32];
}

/* The block at the address, or the empty slot where it would go. Whoever fills that slot takes 1 from shard->room. */
static inline struct heap_block *heap_find(const struct heap_shard *shard, uint64_t hash, uint64_t address)
{
    struct heap_block *slot = heap_home(shard, hash);
    while (slot->id_and_size && slot->address != address)
        if (++slot == shard->slots + shard->capacity) slot = shard->slots;
    return slot;
}

static inline void heap_remove(struct heap_shard *shard, struct heap_block *hole)
{
    /* Later blocks of the same run move back, so that no search stops short at the hole. */
    for (struct heap_block *slot = hole;;) {
        if (++slot == shard->slots + shard->capacity) slot = shard->slots;
        if (!slot->id_and_size) break;
        const struct heap_block *home = heap_home(shard, heap_hash(slot->address));
        if (hole < slot ? home > hole && home <= slot : home > hole || home <= slot) continue;
        *hole = *slot;
        hole = slot;
    }
    hole->id_and_size = 0;
    shard->room++;
}

#endif
