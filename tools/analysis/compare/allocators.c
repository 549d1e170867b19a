#include "tools/analysis/compare/allocators.h"

#include <stdlib.h>
#include <string.h>

#include "proto/base/intern.h"
#include "proto/base/search.h"
#include "tools/analysis/base/memory.h"
#include "tools/analysis/session/query.h"

#define UNPAIRED SIZE_MAX

struct allocator_entry {
    const char *id, *name;
    size_t row; /* In the comparison. */
};

/* Titles that hand out ids as they run give one pool another id each time, so a name counts for more than an id. */
enum rule { BY_ID_AND_NAME, BY_NAME, BY_ID, RULE_COUNT };

static int by_id(const void *left, const void *right)
{
    return strcmp(((const struct allocator_entry *)left)->id, ((const struct allocator_entry *)right)->id);
}

static int list_answer(struct allocator_pairs *p, enum compare_side side, const Heapwire__Response *answer,
                       struct heapwire_error *err)
{
    for (size_t i = 0; answer && i < answer->n_allocators; i++) {
        const Heapwire__AllocatorTotals *a = answer->allocators[i];
        TRY(array_push(&p->entries[side], err, (struct allocator_entry){a->allocator, a->name, UNPAIRED}));
    }
    return 0;
}

/* A session also lists those that were only given a name, which no answer has. */
static int list_session(struct allocator_pairs *p, enum compare_side side, const Heapwire__Session *session,
                        struct heapwire_error *err)
{
    for (size_t i = 0; i < session->n_allocators; i++) {
        const Heapwire__AllocatorSummary *a = session->allocators[i];
        if (a->allocation_count)
            TRY(array_push(&p->entries[side], err, (struct allocator_entry){a->allocator, a->name, UNPAIRED}));
    }
    return 0;
}

static void drop_parts_of_heap(struct allocator_pairs *p, enum compare_side side)
{
    struct allocator_entry *entries = p->entries[side].items;
    size_t count = p->entries[side].count;
    bool has_heap = false;
    for (size_t i = 0; i < count; i++) has_heap |= strcmp(entries[i].id, "heap") == 0;
    p->entries[side].count = 0;
    for (size_t i = 0; i < count; i++)
        if (!has_heap || !query_is_windows_heap(entries[i].id)) entries[p->entries[side].count++] = entries[i];
}

static int number_key(struct intern *keys, enum rule rule, const char *id, const char *name, uint32_t *number,
                      struct heapwire_error *err)
{
    bool is_custom = strncmp(id, "custom:", 7) == 0;
    char *key = memory_format("%s %s", rule == BY_NAME && is_custom ? "" : id, rule == BY_ID ? "" : name);
    int rc = intern_add(keys, key, strlen(key), number, err);
    free(key);
    return rc;
}

static int pair_by(struct allocator_pairs *p, enum rule rule, struct heapwire_error *err)
{
    struct intern keys = {0};
    struct map rows = {0}; /* By the number of a key: the row plus 1. */
    uint32_t number = 0;
    int rc = 0;
    for (size_t row = 0; row < p->c->allocators.count && rc == 0; row++) {
        const struct compare_allocator *a = &p->c->allocators.items[row];
        if (a->ids[COMPARE_BEFORE]) continue;
        rc = number_key(&keys, rule, a->allocator, a->name, &number, err);
        if (rc == 0) rc = map_put(&rows, number, row + 1, err);
    }
    for (size_t i = 0; i < p->entries[COMPARE_BEFORE].count && rc == 0; i++) {
        struct allocator_entry *e = &p->entries[COMPARE_BEFORE].items[i];
        if (e->row != UNPAIRED) continue;
        rc = number_key(&keys, rule, e->id, e->name, &number, err);
        if (rc < 0 || !map_get(&rows, number)) continue;
        e->row = map_get(&rows, number) - 1;
        p->c->allocators.items[e->row].ids[COMPARE_BEFORE] = e->id;
        map_remove(&rows, number);
    }
    map_free(&rows);
    intern_free(&keys);
    return rc;
}

static int add_rows(struct allocator_pairs *p, enum compare_side side, struct heapwire_error *err)
{
    for (size_t i = 0; i < p->entries[side].count; i++) {
        struct allocator_entry *e = &p->entries[side].items[i];
        if (e->row != UNPAIRED) continue;
        struct compare_allocator row = {.allocator = e->id, .name = e->name};
        row.ids[side] = e->id;
        e->row = p->c->allocators.count;
        TRY(array_push(&p->c->allocators, err, row));
    }
    if (p->entries[side].count) qsort(p->entries[side].items, p->entries[side].count, sizeof *p->entries->items, by_id);
    return 0;
}

static int pair_entries(struct allocator_pairs *p, struct comparison *c, struct heapwire_error *err)
{
    p->c = c;
    for (int side = 0; side < COMPARE_SIDES; side++) drop_parts_of_heap(p, side);
    TRY(add_rows(p, COMPARE_AFTER, err));
    for (int rule = 0; rule < RULE_COUNT; rule++) TRY(pair_by(p, rule, err));
    return add_rows(p, COMPARE_BEFORE, err);
}

int allocators_pair(struct allocator_pairs *p, struct comparison *c, const Heapwire__Response *before,
                    const Heapwire__Response *after, struct heapwire_error *err)
{
    TRY(list_answer(p, COMPARE_BEFORE, before, err));
    TRY(list_answer(p, COMPARE_AFTER, after, err));
    return pair_entries(p, c, err);
}

int allocators_pair_sessions(struct allocator_pairs *p, struct comparison *c, const Heapwire__Session *before,
                             const Heapwire__Session *after, struct heapwire_error *err)
{
    TRY(list_session(p, COMPARE_BEFORE, before, err));
    TRY(list_session(p, COMPARE_AFTER, after, err));
    return pair_entries(p, c, err);
}

static const struct allocator_entry *find_entry(const struct allocator_pairs *p, enum compare_side side, const char *id)
{
    const struct allocator_entry *entries = p->entries[side].items;
    size_t at, count = p->entries[side].count;
    SEARCH(at, count, strcmp(entries[at].id, id) < 0);
    return at < count && strcmp(entries[at].id, id) == 0 ? &entries[at] : NULL;
}

struct compare_allocator *allocators_find(const struct allocator_pairs *p, enum compare_side side, const char *id,
                                          bool or_whole)
{
    const struct allocator_entry *e = find_entry(p, side, id);
    if (!e && or_whole && query_is_windows_heap(id)) e = find_entry(p, side, "heap");
    return e ? &p->c->allocators.items[e->row] : NULL;
}

struct compare_allocator *allocators_find_meant(const struct allocator_pairs *p, const struct source *after,
                                                const char *id)
{
    return allocators_find(p, source_allocator(after, id) ? COMPARE_AFTER : COMPARE_BEFORE, id, false);
}

void allocators_release(struct allocator_pairs *p)
{
    for (int side = 0; side < COMPARE_SIDES; side++) free(p->entries[side].items);
}

uint32_t allocators_capture_kind(const char *allocator)
{
    if (strcasecmp(allocator, "heap") == 0 || strncasecmp(allocator, "heap:", 5) == 0)
        return HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP;
    bool is_pages = strcasecmp(allocator, "virtual") == 0 || strcasecmp(allocator, "reserved") == 0 ||
                    strcasecmp(allocator, "mapped") == 0;
    return is_pages ? HEAPWIRE__CAPTURE_KIND__CAPTURE_VIRTUAL : HEAPWIRE__CAPTURE_KIND__CAPTURE_CUSTOM;
}
