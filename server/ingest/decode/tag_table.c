#include "server/ingest/decode/tag_table.h"

#include <inttypes.h>

#include "proto/base/error.h"
#include "proto/base/text.h"
#include "proto/wire/tag_path.h"
#include "proto/wire/wire.h"
#include "server/store/lists.h"

static int number_path(struct tag_table *t, uint32_t parent, const char *name, uint32_t *id, struct heapwire_error *err)
{
    t->key.count = 0;
    TRY(bytes_append(&t->key, &parent, sizeof parent, err));
    TRY(bytes_append(&t->key, name, strlen(name), err));
    return intern_add(&t->ids, t->key.items, t->key.count, id, err);
}

/* Moves *id to its child of that name. */
static int descend(struct tag_table *t, uint32_t *id, const char *name, struct store *store, struct heapwire_error *err)
{
    uint32_t parent = *id;
    size_t known_count = t->ids.ends.count;
    TRY(number_path(t, parent, name, id, err));
    if (*id <= known_count) return 0;
    if (*id > MAX_TAGS) return error_set(err, HEAPWIRE_ELIMIT, "the title's tags have more than %d paths", MAX_TAGS);
    return store_run(store, STMT_INSERT_TAG, err, VALUES(value_number(*id), value_number(parent), value_text(name)));
}

int tag_table_add(struct tag_table *t, const Heapwire__TagName *tag, struct store *store, struct heapwire_error *err)
{
    if (tag->parent > t->sent.count)
        return error_set(err, HEAPWIRE_EPROTO, "a tag is nested in the unknown tag %" PRIu32, tag->parent);
    struct sent_tag sent = tag->parent ? t->sent.items[tag->parent - 1] : (struct sent_tag){0};
    if (++sent.push_count > WIRE_MAX_TAG_DEPTH || tag->name.len > WIRE_MAX_TAG_NAME_BYTES)
        return error_set(err, HEAPWIRE_EPROTO,
                         "a tag is %" PRIu32 " deep and has a name of %zu bytes: the limits are %d and %d",
                         sent.push_count, tag->name.len, WIRE_MAX_TAG_DEPTH, WIRE_MAX_TAG_NAME_BYTES);
    if (t->sent.count == WIRE_MAX_TAGS)
        return error_set(err, HEAPWIRE_ELIMIT, "the title has more than %d tags", WIRE_MAX_TAGS);

    char *name = text_to_utf8(tag->name.data, tag->name.len), *rest = NULL;
    if (!name) return error_no_memory(err);
    int rc = 0;
    for (char *part = strtok_r(name, TAG_SEPARATORS, &rest); part && rc == 0;
         part = strtok_r(NULL, TAG_SEPARATORS, &rest))
        rc = descend(t, &sent.id, part, store, err);
    free(name);
    return rc < 0 ? rc : array_push(&t->sent, err, sent);
}

int tag_table_restore_paths(struct tag_table *t, struct store *store, struct heapwire_error *err)
{
    struct arena names = {0};
    struct cursor c = store_query(store, STMT_SELECT_TAGS, err, NO_VALUES);
    for (uint32_t id = 0; cursor_next(&c);) {
        const char *name = cursor_text(&c, 2, &names);
        if (c.rc == 0) c.rc = number_path(t, (uint32_t)cursor_number(&c, 1), name, &id, err);
        if (c.rc == 0 && id != cursor_number(&c, 0)) c.rc = store_damaged(store, err, "its tags make no sense");
    }
    arena_free(&names);
    return cursor_close(&c);
}

uint64_t tag_table_memory_bytes(const struct tag_table *t)
{
    return t->sent.count * sizeof *t->sent.items + t->ids.keys.count + t->ids.ends.count * sizeof *t->ids.ends.items +
           t->ids.by_hash.capacity * sizeof(struct map_slot);
}

void tag_table_free(struct tag_table *t)
{
    free(t->sent.items);
    intern_free(&t->ids);
    free(t->key.items);
    *t = (struct tag_table){0};
}
