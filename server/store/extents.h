/* extents.h: the stretches of addresses that an allocator has ever handed out. A zeroed set is empty. */
#ifndef HEAPWIRE_SERVER_STORE_EXTENTS_H
#define HEAPWIRE_SERVER_STORE_EXTENTS_H

#include "proto/base/array.h"

struct extent {
    uint64_t start, end;
};

/* Blocks that are less than `join_bytes` apart make one extent, so headers and padding divide nothing. */
struct extents {
    ARRAY_FIELDS(struct extent);
    size_t settled_count; /* So many of the first are in order and apart. */
};

int extents_add(struct extents *e, struct extent block, uint64_t join_bytes, struct heapwire_error *err);

/* Call it after the last extents_add(). */
void extents_settle(struct extents *e, uint64_t join_bytes);

/* The one that has the address, which must be within a block that was added. */
struct extent extents_find(const struct extents *e, uint64_t address);

#endif
