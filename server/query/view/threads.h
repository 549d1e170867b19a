/* threads.h: a session's threads. */
#ifndef HEAPWIRE_SERVER_QUERY_VIEW_THREADS_H
#define HEAPWIRE_SERVER_QUERY_VIEW_THREADS_H

#include <stdbool.h>

#include "heapwire.pb-c.h"
#include "proto/base/array.h"
#include "proto/base/map.h"

struct view;

struct threads {
    ARRAY_FIELDS(Heapwire__Thread);
    struct map by_id; /* Its index plus 1. */
    bool is_read;
};

int view_need_threads(struct view *v, struct heapwire_error *err);
char *view_thread_name(const struct view *v, uint32_t thread); /* "" if it has none. */

#endif
