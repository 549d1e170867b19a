/* Totals per allocator, and the stacks with unfreed bytes. */
#include "proto/base/numbers.h"
#include "server/query/answers/answers.h"
#include "server/query/engine/totals.h"

struct leak {
    struct totals totals;
    uint32_t site;
    bool is_reserved;
};

struct leaks {
    ARRAY(struct leak) stacks;
    struct map by_hash; /* The index plus 1. */
};

static int gather(struct query *q, const struct totals *by_site, const Heapwire__UnfreedQuery *options,
                  struct leaks *leaks)
{
    struct view *v = q->view;
    uint64_t *hashes;
    TRY(totals_hash_stacks(q, &hashes));
    /* The sites with unfreed bytes make the list, and the others may then add to it. */
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t site = 0; site < v->sites.count; site++) {
            const struct totals *t = &by_site[site];
            if (!t->count || (t->unfreed_bytes == 0) != pass) continue;
            uint64_t hash = totals_group_hash(v, hashes, site, options->by_tag);
            uint64_t number = map_get(&leaks->by_hash, hash);
            if (number && leaks->stacks.items) {
                totals_add(&leaks->stacks.items[number - 1].totals, *t);
            } else if (t->unfreed_bytes || options->all_stacks) {
                TRY(array_push(&leaks->stacks, q->err,
                               (struct leak){*t, site, v->sites.items[site].allocator == ALLOCATOR_RESERVED}));
                TRY(map_put(&leaks->by_hash, hash, leaks->stacks.count, q->err));
            }
        }
    }
    return 0;
}

static int largest_first(const void *left, const void *right)
{
    const struct leak *a = left, *b = right;
    int order = compare_u64(b->totals.unfreed_bytes, a->totals.unfreed_bytes);
    if (!order && !a->totals.unfreed_bytes) order = compare_u64(b->totals.bytes, a->totals.bytes);
    /* One call often leaks as much in both, and committed pages matter more than address space. */
    if (!order) order = a->is_reserved - b->is_reserved;
    return order ? order : compare_u64(a->site, b->site);
}

static int send_stacks(struct answer *a, struct leaks *leaks, const Heapwire__UnfreedQuery *options)
{
    uint64_t limit = options->limit;
    struct view *v = a->q->view;
    size_t count = leaks->stacks.count;
    if (count) qsort(leaks->stacks.items, count, sizeof *leaks->stacks.items, largest_first);
    a->status.total_count = count;
    a->status.truncated = limit && limit < count;
    for (size_t i = 0; i < (a->status.truncated ? limit : count); i++) {
        const struct leak *leak = &leaks->stacks.items[i];
        struct site site = v->sites.items[leak->site];
        Heapwire__StackTotals *out;
        TRY(answer_prepare_stack(a, site.stack));
        TRY(answer_add(a, stacks, out, 0));
        out->allocator = v->allocators.items[site.allocator].text;
        if (options->by_tag) TRY(answer_take_tag(a, site.tag, &out->tag));
        TRY(answer_take_stack(a, &out->stack, &out->n_stack));
        TRY(answer_make_totals(a, &leak->totals, false, &out->totals));
    }
    return 0;
}

int answer_unfreed(struct answer *a, const Heapwire__Request *request)
{
    const Heapwire__UnfreedQuery *options = request->unfreed;
    struct totals *by_site;
    TRY(totals_of_allocations(a->q, &by_site));
    TRY(answer_allocator_totals(a, by_site));
    struct leaks leaks = {0};
    int rc = gather(a->q, by_site, options, &leaks);
    if (rc == 0) rc = send_stacks(a, &leaks, options);
    free(leaks.stacks.items);
    map_free(&leaks.by_hash);
    return rc;
}
