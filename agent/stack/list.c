#include "agent/stack/list.h"

#include "agent/platform.h"
#include "proto/wire/varint.h"

#include <string.h>

static unsigned chunk_of(uint32_t index)
{
    return bits_highest(index / LIST_FIRST_CHUNK_ITEMS + 1);
}

void *list_at(const struct list *list, uint32_t number, size_t item_bytes)
{
    unsigned chunk = chunk_of(number - 1);
    size_t items_before = (((size_t)1 << chunk) - 1) * LIST_FIRST_CHUNK_ITEMS;
    return list->chunks[chunk] + (number - 1 - items_before) * item_bytes;
}

uint32_t list_add(struct list *list, const void *item, size_t item_bytes)
{
    uint32_t count = list_count(list);
    unsigned chunk = chunk_of(count);
    if (chunk == LIST_CHUNKS) return 0;
    if (!list->chunks[chunk]) list->chunks[chunk] = platform_map((item_bytes * LIST_FIRST_CHUNK_ITEMS) << chunk);
    if (!list->chunks[chunk]) return 0;
    memcpy(list_at(list, count + 1, item_bytes), item, item_bytes);
    atomic_store_explicit(&list->count, count + 1, memory_order_release);
    return count + 1;
}
