#include "server/query/engine/tag_filter.h"

#include <stdio.h>

#include "proto/base/text.h"
#include "proto/wire/tag_path.h"

/* `nearest` is the tag at which the path went astray. */
static int no_such_tag(struct query *q, const char *path, uint32_t nearest)
{
    struct view *v = q->view;
    if (v->tags.count == 1)
        return error_set(q->err, HEAPWIRE_ENOTFOUND,
                         "the session has no tags: nothing was allocated under a heapwire_push_tag");
    char known[400] = "", *place;
    size_t length = 0;
    for (size_t id = 1; id < v->tags.count && length < sizeof known / 2; id++) {
        const struct tag *t = &v->tags.items[id];
        if (t->parent == nearest && strlen(t->name) < sizeof known / 4)
            length += (size_t)snprintf(known + length, sizeof known - length, "%s\"%s\"", length ? ", " : "", t->name);
    }
    TRY(tags_path(v, nearest, &q->arena, &place, q->err));
    if (!length || strlen(place) > sizeof known / 4)
        return error_set(q->err, HEAPWIRE_ENOTFOUND, "the session has no tag \"%.200s\"", path);
    if (!nearest)
        return error_set(q->err, HEAPWIRE_ENOTFOUND, "the session has no tag \"%.200s\"; it has %s", path, known);
    return error_set(q->err, HEAPWIRE_ENOTFOUND, "the session has no tag \"%.200s\"; \"%s\" has %s", path, place,
                     known);
}

static const char *skip_separators(const char *path)
{
    return path + strspn(path, TAG_SEPARATORS);
}

/* What is left of the path after the name, or NULL if they differ. Either may end first. A name has several levels
 * only in a file that was written when a backslash did not nest. */
static const char *match_levels(const char *name, const char *path)
{
    for (name = skip_separators(name); *name && *path;) {
        size_t length = strcspn(name, TAG_SEPARATORS);
        if (strncmp(name, path, length) != 0 || strcspn(path, TAG_SEPARATORS) != length) return NULL;
        name = skip_separators(name + length);
        path = skip_separators(path + length);
    }
    return path;
}

/* `rests` has room for what is left of the path after each tag. */
static int select_path(struct query *q, const char *path, const char **rests)
{
    const struct view *v = q->view;
    rests[0] = skip_separators(path);
    if (!*rests[0])
        return error_set(q->err, HEAPWIRE_EINVALID, "\"%.200s\" is no tag: give a path such as level1/textures", path);
    uint32_t nearest = 0;
    for (uint32_t id = 1; id < v->tags.count; id++) {
        const char *rest = rests[v->tags.items[id].parent];
        rest = rests[id] = rest ? match_levels(v->tags.items[id].name, rest) : NULL;
        if (rest && rest > rests[nearest]) nearest = id;
        q->selection.tags[id] |= rest && !*rest;
    }
    return *rests[nearest] ? no_such_tag(q, path, nearest) : 0;
}

int query_filter_tags(struct query *q, char *const *paths, size_t count)
{
    struct view *v = q->view;
    TRY(view_need_tags(v, q->err));
    TRY(arena_new(&q->arena, q->selection.tags, v->tags.count, q->err));
    const char **rests;
    TRY(arena_new(&q->arena, rests, v->tags.count, q->err));
    for (size_t i = 0; i < count; i++) {
        TRY(query_progress(q, "finding the tags", i, count));
        char *valid = text_to_utf8(paths[i], strlen(paths[i]));
        int rc = valid ? select_path(q, valid, rests) : error_no_memory(q->err);
        free(valid);
        TRY(rc);
    }
    return 0;
}
