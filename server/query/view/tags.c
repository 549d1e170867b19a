#include "server/query/view/tags.h"

#include "server/query/view/view.h"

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
    if (v->tags.is_read) return 0;
    TRY(view_need_contents(v, err));
    v->tags.count = 0;
    TRY(array_push(&v->tags, err, (struct tag){.name = ""}));
    struct cursor c = store_query(v->store, STMT_SELECT_TAGS, err, NO_VALUES);
    while (cursor_next(&c)) c.rc = read_tag(v, &c);
    TRY(cursor_close(&c));
    for (size_t i = 0; i < v->sites.count; i++)
        if (v->sites.items[i].tag >= v->tags.count) return store_damaged(v->store, err, "a tag is missing");
    v->tags.is_read = true;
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
