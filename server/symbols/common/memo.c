#include "server/symbols/common/memo.h"

#include <libiberty/hashtab.h>
#include <libiberty/objalloc.h>
#include <stdlib.h>
#include <string.h>

struct entry {
    const void *key, *value;
};

struct memo {
    struct objalloc *arena;
    htab_t tables[MEMO_KIND_COUNT];
    htab_t texts;
};

static hashval_t hash_entry(const void *entry)
{
    return htab_hash_pointer(((const struct entry *)entry)->key);
}

static int same_key(const void *a, const void *b)
{
    return ((const struct entry *)a)->key == ((const struct entry *)b)->key;
}

static int same_text(const void *a, const void *b)
{
    return strcmp(a, b) == 0;
}

struct memo *memo_open(void)
{
    struct memo *m = calloc(1, sizeof *m);
    if (!m) return NULL;
    m->arena = objalloc_create();
    m->texts = htab_create_alloc(16, htab_hash_string, same_text, NULL, calloc, free);
    if (!m->arena || !m->texts) goto fail;
    for (int kind = 0; kind < MEMO_KIND_COUNT; kind++) {
        m->tables[kind] = htab_create_alloc(16, hash_entry, same_key, NULL, calloc, free);
        if (!m->tables[kind]) goto fail;
    }
    return m;
fail:
    memo_close(m);
    return NULL;
}

void memo_close(struct memo *m)
{
    if (!m) return;
    for (int kind = 0; kind < MEMO_KIND_COUNT; kind++)
        if (m->tables[kind]) htab_delete(m->tables[kind]);
    if (m->texts) htab_delete(m->texts);
    if (m->arena) objalloc_free(m->arena);
    free(m);
}

void *memo_alloc(struct memo *m, size_t size_bytes)
{
    return objalloc_alloc(m->arena, size_bytes);
}

char *memo_copy_text(struct memo *m, const char *text, size_t length)
{
    char *copy = memo_alloc(m, length + 1);
    if (!copy) return NULL;
    memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

const char *memo_share_text(struct memo *m, const char *text)
{
    char *copy = htab_find(m->texts, text);
    if (copy) return copy;
    copy = memo_copy_text(m, text, strlen(text));
    void **slot = copy ? htab_find_slot(m->texts, copy, INSERT) : NULL;
    if (slot) *slot = copy;
    return copy;
}

const void *memo_get(struct memo *m, enum memo_kind kind, const void *key)
{
    const struct entry *entry = htab_find(m->tables[kind], &(struct entry){.key = key});
    return entry ? entry->value : NULL;
}

const void *memo_put(struct memo *m, enum memo_kind kind, const void *key, const void *value)
{
    struct entry *entry = memo_alloc(m, sizeof *entry);
    if (!entry) return value;
    *entry = (struct entry){key, value};
    void **slot = htab_find_slot(m->tables[kind], entry, INSERT);
    if (slot) *slot = entry;
    return value;
}
