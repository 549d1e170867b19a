#include "server/ingest/model/heap_table.h"

#include "proto/base/error.h"
#include "proto/os/pages.h"

/* A small table is kept sparse for speed. A large one is kept dense, and grows in small steps, for memory. */
enum {
    HUGE_PAGE_BLOCKS = HUGE_PAGE_BYTES / sizeof(struct heap_block),
    FIRST_CAPACITY = 256,
    SMALL_CAPACITY = 8192,
    SPARSE_CAPACITY = 4 * HUGE_PAGE_BLOCKS,
    MAX_CAPACITY = 100 << 20,
};

static uint32_t next_capacity(uint32_t capacity)
{
    if (capacity < SMALL_CAPACITY) return capacity ? capacity * 2 : FIRST_CAPACITY;
    if (capacity < HUGE_PAGE_BLOCKS) return HUGE_PAGE_BLOCKS;
    return capacity < SPARSE_CAPACITY ? capacity * 2 : capacity + capacity / HUGE_PAGE_BLOCKS / 4 * HUGE_PAGE_BLOCKS;
}

static uint32_t most_blocks(uint32_t capacity)
{
    return capacity <= SPARSE_CAPACITY ? capacity / 8 * 3 : capacity / 4 * 3;
}

int heap_shard_grow(struct heap_shard *shard, struct heapwire_error *err)
{
    uint32_t old = shard->capacity;
    if (old > MAX_CAPACITY)
        return error_set(err, HEAPWIRE_ELIMIT, "the title has more than %d heap blocks live at once",
                         MAX_CAPACITY / 4 * 3 * HEAP_SHARDS);
    struct heap_shard grown = {.capacity = next_capacity(old)};
    grown.room = most_blocks(grown.capacity) - most_blocks(old);
    grown.slots = pages_alloc(grown.capacity * sizeof *grown.slots);
    if (!grown.slots) return error_no_memory(err);
    for (uint32_t i = 0; i < old; i++) {
        const struct heap_block *block = &shard->slots[i];
        if (block->id_and_size) *heap_find(&grown, heap_hash(block->address), block->address) = *block;
    }
    pages_free(shard->slots, old * sizeof *grown.slots);
    *shard = grown;
    return 0;
}

int heap_table_init(struct heap_table *t, struct heapwire_error *err)
{
    *t = (struct heap_table){0};
    for (int i = 0; i < HEAP_SHARDS; i++) TRY(heap_shard_grow(&t->shards[i], err));
    return 0;
}

uint32_t heap_shard_count(const struct heap_shard *shard)
{
    return most_blocks(shard->capacity) - shard->room;
}

void heap_shard_free(struct heap_shard *shard)
{
    pages_free(shard->slots, shard->capacity * sizeof *shard->slots);
    *shard = (struct heap_shard){0};
}

void heap_table_free(struct heap_table *t)
{
    for (int i = 0; i < HEAP_SHARDS; i++) heap_shard_free(&t->shards[i]);
}
