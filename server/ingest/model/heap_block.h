/* heap_block.h: a live heap block, as the table of them gives it out and as a snapshot lists it. */
#ifndef HEAPWIRE_SERVER_INGEST_MODEL_HEAP_BLOCK_H
#define HEAPWIRE_SERVER_INGEST_MODEL_HEAP_BLOCK_H

#include <stdint.h>

enum { HEAP_ID_BITS = 44, HEAP_SIZE_BITS = 52 };

struct heap_block {
    uint64_t address;
    uint64_t id_and_size; /* The id, under the size's upper bits. */
    uint32_t size_low, site;
};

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
static inline uint32_t heap_mix(uint64_t address)
{
    uint64_t x = address * 0x9e3779b97f4a7c15U;
    return (x ^ x >> 32) * 0xbf58476d1ce4e5b9U >> 32;
}

#endif
