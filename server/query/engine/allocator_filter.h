/* allocator_filter.h: finds the allocators that a selection names. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_ALLOCATOR_FILTER_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_ALLOCATOR_FILTER_H

#include "server/query/engine/context.h"

/* Sets the flags, which are by id, of the allocators that an entry of Selection.allocators names. */
int query_find_allocators(struct query *q, const char *text, bool *chosen);

#endif
