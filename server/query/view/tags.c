#include "server/query/view/tags.h"

#include <stdio.h>

#include "proto/base/text.h"
#include "proto/wire/tag_path.h"

static int read_tag(struct view *v, struct cursor *c)
{
    uint64_t id = v->tags.count, parent = cursor_number(c, 1);
    char *name = cursor_text(c, 2, &v->arena);
    if (c->rc < 0) return c->rc;
    if (cursor_number(c, 0) != id || parent >= id || id > MAX_TAGS || !*name || strchr(name, '/'))
        return store_damaged(v->store, c->err, "its tags make no sense");
    const struct tag *above = &v->tags.items[parent];
    size_t path_bytes = above->path_bytes + (parent != 0) + strlen(name);
    if (path_bytes > MAX_TAG_PATH_BYTES) return store_damaged(v->store, c->err, "a tag's path is too long");
    struct tag tag = {name, (uint32_t)parent, above->depth + 1, (uint32_t)path_bytes};
    return array_push(&v->tags, c->err, tag);
}

int view_need_tags(struct view *v, struct heapwire_error *err)
{
    if (v->has_tags) return 0;
    TRY(view_need_contents(v, err));
    v->tags.count = 0;
    TRY(array_push(&v->tags, err, (struct tag){.name = ""}));
    struct cursor c = store_query(v->store, STMT_SELECT_TAGS, err, NO_VALUES);
    while (cursor_next(&c)) c.rc = read_tag(v, &c);
    TRY(cursor_close(&c));
    for (size_t i = 0; i < v->sites.count; i++)
        if (v->sites.items[i].tag >= v->tags.count) return store_damaged(v->store, err, "a tag is missing");
    v->has_tags = true;
    return 0;
}

int tags_path(struct view *v, uint32_t tag, struct arena *arena, char **out, struct heapwire_error *err)
{
    *out = "";
    if (!tag) return 0;
    TRY(view_need_tags(v, err));
    if (tag >= v->tags.count) return store_damaged(v->store, err, "a tag is missing");
    TRY(arena_new(arena, *out, v->tags.items[tag].path_bytes + 1, err));
    for (const struct tag *t = &v->tags.items[tag]; t->depth; t = &v->tags.items[t->parent]) {
        size_t start = t->parent ? v->tags.items[t->parent].path_bytes + 1 : 0;
        memcpy(*out + start, t->name, t->path_bytes - start);
        if (start) (*out)[start - 1] = '/';
    }
    return 0;
}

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

int tags_select(struct query *q, char *const *paths, size_t count)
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
