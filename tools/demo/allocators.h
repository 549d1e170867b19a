/* allocators.h: the game's own two allocators, which report to heapwire. They are for one thread. */
#ifndef HEAPWIRE_DEMO_ALLOCATORS_H
#define HEAPWIRE_DEMO_ALLOCATORS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { POOL_PAGE_BYTES = 16 << 10, POOL_PAGE_COUNT = 1024, ARENA_BYTES = 256 << 10 };

/* Hands out runs of pages, and takes any part of a run back. Sizes are multiples of POOL_PAGE_BYTES. */
struct pool {
    uint16_t id;
    char *memory;
    bool used[POOL_PAGE_COUNT];
};

void PoolCreate(struct pool *pool, uint16_t id, const char *name);
char *PoolAllocate(struct pool *pool, size_t size_bytes, uint64_t asset_id);
void PoolFree(struct pool *pool, char *block, size_t size_bytes, uint64_t asset_id);
void PoolDestroy(struct pool *pool);

/* Hands out blocks that all end at the next reset. */
struct arena {
    uint16_t id;
    char *memory;
    size_t used_bytes;
};

void ArenaCreate(struct arena *arena, uint16_t id, const char *name);
void *ArenaAllocate(struct arena *arena, size_t size_bytes);
void ArenaReset(struct arena *arena);
void ArenaDestroy(struct arena *arena);

/* Ends the program. The calls above use it, so they never return NULL. */
_Noreturn void OutOfMemory(const char *what);

#endif
