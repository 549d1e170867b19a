/* radix_sort.h: sorts millions of items in place by the 64-bit key that each starts with, while a title waits. */
#ifndef HEAPWIRE_SERVER_INGEST_SNAPSHOT_RADIX_SORT_H
#define HEAPWIRE_SERVER_INGEST_SNAPSHOT_RADIX_SORT_H

#include <stddef.h>

#include "server/ingest/model/heap_block.h"

struct keyed {
    uint64_t key, value;
};

void radix_sort_blocks(struct heap_block *blocks, size_t count); /* By address. */
void radix_sort_keyed(struct keyed *items, size_t count);

#endif
