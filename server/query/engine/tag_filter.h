/* tag_filter.h: finds the tags that a selection names by their paths. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_TAG_FILTER_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_TAG_FILTER_H

#include "server/query/engine/context.h"

/* Sets selection.tags to those at or below these paths. */
int query_filter_tags(struct query *q, char *const *paths, size_t count);

#endif
