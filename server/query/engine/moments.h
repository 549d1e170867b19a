/* moments.h: finds the moment in a session's order that a time names. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_MOMENTS_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_MOMENTS_H

#include "server/query/engine/context.h"

/* Finds a time as users write it. `peak` is that of the selected allocator, so select those first. */
int query_find_moment(struct query *q, const char *text, struct moment *out);

/* Before the first record at or after the time. */
int query_find_time(struct query *q, uint64_t time_ns, struct moment *out);

/* Fails if a moment from the file fits none of its blocks. */
int query_check_moment(struct query *q, struct moment moment);

/* From a row that starts with time_ns, position and next_id. */
static inline struct moment cursor_moment(struct cursor *c)
{
    return (struct moment){cursor_number(c, 1), cursor_number(c, 2), cursor_number(c, 0)};
}

#endif
