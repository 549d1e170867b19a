/* tags.h: a session's tags, and their paths. */
#ifndef HEAPWIRE_SERVER_QUERY_VIEW_TAGS_H
#define HEAPWIRE_SERVER_QUERY_VIEW_TAGS_H

#include "server/query/engine/context.h"

/* Fills v->tags. Every site's tag is then known to be one of them. */
int view_need_tags(struct view *v, struct heapwire_error *err);

/* Such as "level1/textures", in the arena, or "" for tag 0. It reads the tags if need be. */
int tags_path(struct view *v, uint32_t tag, struct arena *arena, char **out, struct heapwire_error *err);

/* Sets selection.tags to those at or below these paths. */
int tags_select(struct query *q, char *const *paths, size_t count);

#endif
