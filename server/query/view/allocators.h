/* allocators.h: a session's allocators, by id. */
#ifndef HEAPWIRE_SERVER_QUERY_VIEW_ALLOCATORS_H
#define HEAPWIRE_SERVER_QUERY_VIEW_ALLOCATORS_H

#include "proto/base/array.h"
#include "server/store/allocator.h"

struct view;

struct allocators {
    ARRAY_FIELDS(struct allocator);
    uint32_t *order; /* Their ids, as answers list them. */
    uint32_t *ranks; /* By id: its index in `order`. */
};

int view_need_allocators(struct view *v, struct heapwire_error *err);

/* One Windows heap is a part of `heap`, and counts under that too. Any other allocator is its own whole. */
static inline uint32_t allocators_whole(const struct allocators *all, uint32_t id)
{
    return all->items[id].kind == ALLOCATOR_HEAP_HANDLE ? ALLOCATOR_HEAP : id;
}

#endif
