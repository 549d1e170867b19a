/* Totals per allocator and tag. */
#include "proto/base/numbers.h"
#include "server/query/answers/answers.h"
#include "server/query/engine/totals.h"

#define SORT(name) HEAPWIRE__TAGS_QUERY__SORT__SORT_##name

/* An allocator's totals at and below one tag. Those of tag 0 are the root of the allocator's entries. */
struct entry {
    struct totals totals;
    uint64_t weight;
    uint32_t allocator, tag;
    struct entry *parent, *first_child, *next_sibling;
};

struct listing {
    struct answer *a;
    const Heapwire__TagsQuery *options;
    struct map by_pair; /* The index plus 1. */
    ARRAY(struct entry) entries;
};

static uint64_t pair_of(uint32_t allocator, uint32_t tag)
{
    return (uint64_t)allocator << 32 | tag;
}

static int add_to(struct listing *l, uint32_t allocator, uint32_t tag, struct totals totals)
{
    struct heapwire_error *err = l->a->q->err;
    uint64_t number = map_get(&l->by_pair, pair_of(allocator, tag));
    if (!number) {
        if (l->entries.count == MAX_SITES)
            return error_set(err, HEAPWIRE_ELIMIT, "there are too many tags: choose fewer tags or allocators");
        TRY(array_push(&l->entries, err, (struct entry){.allocator = allocator, .tag = tag}));
        TRY(map_put(&l->by_pair, pair_of(allocator, tag), number = l->entries.count, err));
    }
    totals_add(&l->entries.items[number - 1].totals, totals);
    return 0;
}

static int gather(struct listing *l, const struct totals *by_site)
{
    struct query *q = l->a->q;
    const struct view *v = q->view;
    for (size_t i = 0; i < v->sites.count; i++) {
        struct site site = v->sites.items[i];
        if (!site.tag || !by_site[i].count) continue;
        if (i % 1024 == 0) TRY(query_progress(q, "adding up the tags", i, v->sites.count));
        if (q->selection.allocators[ALLOCATOR_HEAP]) site.allocator = allocators_whole(&v->allocators, site.allocator);
        for (uint32_t tag = site.tag; tag; tag = v->tags.items[tag].parent) {
            if (l->options->depth && v->tags.items[tag].depth > l->options->depth)
                l->a->status.truncated = true;
            else
                TRY(add_to(l, site.allocator, tag, by_site[i]));
        }
    }
    return 0;
}

static uint64_t weigh(const struct totals *t, Heapwire__TagsQuery__Sort sort)
{
    switch (sort) {
    case SORT(UNFREED_COUNT): return t->unfreed_count;
    case SORT(ALLOCATED_BYTES): return t->bytes;
    case SORT(ALLOCATION_COUNT): return t->count;
    default: return t->unfreed_bytes;
    }
}

/* A tag has no less than any within it, and a lower id, so it comes before them. */
static int heaviest_first(const void *left, const void *right)
{
    const struct entry *a = *(struct entry *const *)left, *b = *(struct entry *const *)right;
    int order = compare_u64(b->weight, a->weight);
    if (!order) order = compare_u64(b->totals.bytes, a->totals.bytes);
    if (!order) order = compare_u64(b->totals.count, a->totals.count);
    return order ? order : compare_u64(a->tag, b->tag);
}

/* Hangs the entries that are within the limit under the roots, which are by allocator. */
static int link_entries(struct listing *l, struct entry *roots)
{
    struct query *q = l->a->q;
    const struct view *v = q->view;
    struct entry **ranked;
    uint64_t *counts;
    size_t count = l->entries.count, kept_count = 0;
    TRY(arena_new(&q->arena, ranked, count, q->err));
    TRY(arena_new(&q->arena, counts, v->allocators.count, q->err));
    for (size_t i = 0; i < count; i++) {
        ranked[i] = &l->entries.items[i];
        ranked[i]->weight = weigh(&ranked[i]->totals, l->options->sort);
    }
    qsort(ranked, count, sizeof(struct entry *), heaviest_first);
    for (size_t i = 0; i < count; i++)
        if (!l->options->limit || counts[ranked[i]->allocator]++ < l->options->limit) ranked[kept_count++] = ranked[i];
    l->a->status.total_count = count;
    l->a->status.truncated |= kept_count < count;
    while (kept_count--) {
        struct entry *e = ranked[kept_count];
        uint64_t number = map_get(&l->by_pair, pair_of(e->allocator, v->tags.items[e->tag].parent));
        e->parent = number ? &l->entries.items[number - 1] : &roots[e->allocator];
        e->next_sibling = e->parent->first_child;
        e->parent->first_child = e;
    }
    return 0;
}

static int send_entries(struct answer *a, const struct entry *root)
{
    struct view *v = a->q->view;
    for (const struct entry *e = root->first_child; e;) {
        struct allocator *allocator = &v->allocators.items[e->allocator];
        Heapwire__TagTotals *out;
        TRY(answer_add(a, tags, out, strlen(allocator->name)));
        TRY(answer_take_tag(a, e->tag, &out->tag));
        out->allocator = allocator->text;
        out->allocator_name = answer_allocator_name(allocator);
        TRY(answer_make_totals(a, e->allocator, &e->totals, false, &out->totals));
        const struct entry *next = e->first_child;
        for (; !next && e != root; e = e->parent) next = e->next_sibling;
        e = next;
    }
    return 0;
}

static int list(struct listing *l)
{
    struct query *q = l->a->q;
    struct view *v = q->view;
    struct totals *by_site;
    struct entry *roots;
    TRY(view_need_tags(v, q->err));
    TRY(totals_of_allocations(q, &by_site));
    TRY(answer_allocator_totals(l->a, by_site));
    TRY(gather(l, by_site));
    TRY(arena_new(&q->arena, roots, v->allocators.count, q->err));
    TRY(link_entries(l, roots));
    for (size_t i = 0; i < v->allocators.count; i++) TRY(send_entries(l->a, &roots[v->allocators.order[i]]));
    return 0;
}

int answer_tags(struct answer *a, const Heapwire__Request *request)
{
    const Heapwire__TagsQuery *options = request->tags;
    struct listing l = {.a = a, .options = options};
    int rc = array_reserve(&l.entries, 1, a->q->err);
    if (rc == 0) rc = list(&l);
    map_free(&l.by_pair);
    free(l.entries.items);
    return rc;
}
