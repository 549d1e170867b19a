/* list.h: an array that grows without moving its items, which are numbered from 1.
 * Threads: one adds at a time, and any may read meanwhile. A zeroed list is empty. */
#ifndef HEAPWIRE_AGENT_STACK_LIST_H
#define HEAPWIRE_AGENT_STACK_LIST_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum { LIST_FIRST_CHUNK_ITEMS = 1024, LIST_CHUNKS = 22 }; /* Each chunk is twice the size of the one before. */

struct list {
    _Atomic uint32_t count;
    char *chunks[LIST_CHUNKS];
};

/* Copies the item and returns its number, or 0 if memory ran out. */
uint32_t list_add(struct list *list, const void *item, size_t item_bytes);
void *list_at(const struct list *list, uint32_t number, size_t item_bytes);

static inline uint32_t list_count(struct list *list)
{
    return atomic_load_explicit(&list->count, memory_order_acquire);
}

#endif
