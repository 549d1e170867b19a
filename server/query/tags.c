#include "server/query/tags.h"

#include <stdio.h>

#include "proto/text.h"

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

static int select_path(struct query *q, const char *path)
{
    const struct view *v = q->view;
    uint32_t found = 0;
    for (const char *part = path + strspn(path, "/"); *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        uint32_t id = found + 1;
        for (const struct tag *t = &v->tags.items[id]; id < v->tags.count; id++, t++)
            if (t->parent == found && strncmp(t->name, part, length) == 0 && !t->name[length]) break;
        if (id == v->tags.count) return no_such_tag(q, path, found);
        found = id;
        part += length;
    }
    if (!found)
        return error_set(q->err, HEAPWIRE_EINVALID, "\"%.200s\" is no tag: give a path such as level1/textures", path);
    q->selection.tags[found] = true;
    return 0;
}

int tags_select(struct query *q, char *const *paths, size_t count)
{
    struct view *v = q->view;
    TRY(view_need_tags(v, q->err));
    TRY(arena_new(&q->arena, q->selection.tags, v->tags.count, q->err));
    for (size_t i = 0; i < count; i++) {
        TRY(query_progress(q, "finding the tags", i, count));
        char *valid = text_to_utf8(paths[i], strlen(paths[i]));
        int rc = valid ? select_path(q, valid) : error_no_memory(q->err);
        free(valid);
        TRY(rc);
    }
    for (size_t id = 1; id < v->tags.count; id++) q->selection.tags[id] |= q->selection.tags[v->tags.items[id].parent];
    return 0;
}
