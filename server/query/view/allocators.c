#include "server/query/view/allocators.h"

#include "proto/base/numbers.h"
#include "server/query/view/view.h"

static int read_allocator(struct view *v, struct cursor *c)
{
    size_t id = v->allocators.count;
    uint64_t kind = cursor_number(c, 2);
    bool fits = id < ALLOCATOR_FIXED_COUNT ? kind == id : kind >= ALLOCATOR_FIXED_COUNT && kind < ALLOCATOR_KINDS;
    if (cursor_number(c, 0) != id || !fits || id == MAX_ALLOCATORS)
        return store_damaged(v->store, c->err, "its allocators make no sense");
    struct allocator a = allocator_make((enum allocator_kind)kind, cursor_number(c, 3));
    a.name = cursor_text(c, 1, &v->arena);
    a.totals = (struct totals){cursor_number(c, 4), cursor_number(c, 5), cursor_number(c, 6), cursor_number(c, 7), {0}};
    a.peak_bytes = cursor_number(c, 8);
    a.peak = (struct moment){cursor_number(c, 10), cursor_number(c, 11), cursor_number(c, 9)};
    return c->rc < 0 ? c->rc : array_push(&v->allocators, c->err, a);
}

struct allocator_rank {
    uint64_t group, key;
    uint32_t id;
};

static int compare_ranks(const void *left, const void *right)
{
    const struct allocator_rank *a = left, *b = right;
    return a->group != b->group ? compare_u64(a->group, b->group) : compare_u64(a->key, b->key);
}

int view_need_allocators(struct view *v, struct heapwire_error *err)
{
    if (v->allocators.order) return 0;
    v->allocators.count = 0;
    struct cursor c = store_query(v->store, STMT_SELECT_ALLOCATORS, err, NO_VALUES);
    while (cursor_next(&c)) c.rc = read_allocator(v, &c);
    TRY(cursor_close(&c));
    /* A session that died at once has no rows yet. */
    while (v->allocators.count < ALLOCATOR_FIXED_COUNT) {
        struct allocator a = allocator_make((enum allocator_kind)v->allocators.count, 0);
        a.name = "";
        TRY(array_push(&v->allocators, err, a));
    }
    if (v->facts.sampling.interval_bytes)
        TRY(sampling_read_allocators(v->store, v->allocators.items, v->allocators.count, err));

    struct allocator_rank *ranks;
    TRY(arena_new(&v->arena, ranks, v->allocators.count, err));
    for (uint32_t id = 0; id < v->allocators.count; id++) {
        const struct allocator *a = &v->allocators.items[id];
        ranks[id] = (struct allocator_rank){a->kind == ALLOCATOR_HEAP_HANDLE ? 1 : 2 * a->kind, a->key, id};
    }
    qsort(ranks, v->allocators.count, sizeof *ranks, compare_ranks);
    TRY(arena_new(&v->arena, v->allocators.ranks, v->allocators.count, err));
    TRY(arena_new(&v->arena, v->allocators.order, v->allocators.count, err)); /* Last: it says that all is read. */
    for (uint32_t i = 0; i < v->allocators.count; i++) {
        v->allocators.order[i] = ranks[i].id;
        v->allocators.ranks[ranks[i].id] = i;
    }
    return 0;
}
