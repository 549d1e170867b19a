/* tags.h: a session's tags, and their paths. */
#ifndef HEAPWIRE_SERVER_QUERY_VIEW_TAGS_H
#define HEAPWIRE_SERVER_QUERY_VIEW_TAGS_H

#include <stdbool.h>

#include "proto/base/arena.h"
#include "proto/base/array.h"

struct view;

struct tag {
    char *name;
    uint32_t parent; /* A lower index. */
    uint32_t depth, path_bytes;
};

struct tags {
    ARRAY_FIELDS(struct tag); /* Tag 0 stands for none, and has depth 0. */
    bool is_read;
};

/* Every site's tag is then known to be one of them. */
int view_need_tags(struct view *v, struct heapwire_error *err);

/* Such as "level1/textures", in the arena, or "" for tag 0. It reads the tags if need be. */
int tags_path(struct view *v, uint32_t tag, struct arena *arena, char **out, struct heapwire_error *err);

#endif
