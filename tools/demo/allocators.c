#include "tools/demo/allocators.h"

#include <heapwire.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ARENA_ALIGNMENT_BYTES = 16 };

void OutOfMemory(const char *what)
{
    fprintf(stderr, "heapwire-demo: no memory for %s\n", what);
    exit(EXIT_FAILURE);
}

void PoolCreate(struct pool *pool, uint16_t id, const char *name)
{
    *pool = (struct pool){.id = id, .memory = malloc((size_t)POOL_PAGE_COUNT * POOL_PAGE_BYTES)};
    if (!pool->memory) OutOfMemory(name);
    heapwire_name_allocator(id, name);
}

char *PoolAllocate(struct pool *pool, size_t size_bytes, uint64_t asset_id)
{
    size_t page_count = size_bytes / POOL_PAGE_BYTES, first = 0;
    for (size_t page = 0; page < first + page_count; page++) {
        if (page == POOL_PAGE_COUNT) {
            heapwire_alloc_failed(pool->id, size_bytes);
            OutOfMemory("a pool block");
        }
        if (pool->used[page]) first = page + 1;
    }
    memset(&pool->used[first], true, page_count);
    char *block = pool->memory + first * POOL_PAGE_BYTES;
    heapwire_alloc(pool->id, block, size_bytes, asset_id);
    return block;
}

void PoolFree(struct pool *pool, char *block, size_t size_bytes, uint64_t asset_id)
{
    heapwire_free(pool->id, block, size_bytes, asset_id);
    memset(&pool->used[(block - pool->memory) / POOL_PAGE_BYTES], false, size_bytes / POOL_PAGE_BYTES);
}

void PoolDestroy(struct pool *pool)
{
    /* No heapwire_free_all() here: blocks that were never returned should show as leaks. */
    free(pool->memory);
}

void ArenaCreate(struct arena *arena, uint16_t id, const char *name)
{
    *arena = (struct arena){.id = id, .memory = malloc(ARENA_BYTES)};
    if (!arena->memory) OutOfMemory(name);
    heapwire_name_allocator(id, name);
}

void *ArenaAllocate(struct arena *arena, size_t size_bytes)
{
    if (size_bytes > ARENA_BYTES - arena->used_bytes) {
        heapwire_alloc_failed(arena->id, size_bytes);
        OutOfMemory("an arena block");
    }
    char *block = arena->memory + arena->used_bytes;
    arena->used_bytes += (size_bytes + ARENA_ALIGNMENT_BYTES - 1) / ARENA_ALIGNMENT_BYTES * ARENA_ALIGNMENT_BYTES;
    heapwire_alloc(arena->id, block, size_bytes, 0);
    return block;
}

void ArenaReset(struct arena *arena)
{
    heapwire_free_all(arena->id);
    arena->used_bytes = 0;
}

void ArenaDestroy(struct arena *arena)
{
    free(arena->memory);
}
