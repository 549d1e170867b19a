/* Totals per allocator, and the stacks or modules with unfreed bytes. */
#include "proto/base/numbers.h"
#include "server/query/answers/answers.h"
#include "server/query/engine/totals.h"

#define SORT(name) HEAPWIRE__TREE_QUERY__SORT__SORT_##name

struct leak {
    struct totals totals;
    uint64_t weight;
    const struct names *names;
    uint32_t site, stack;
    uint32_t module; /* By module: the frame that stands in for the stack. */
    bool is_reserved;
};

struct leaks {
    ARRAY(struct leak) stacks;
    struct map by_hash; /* The index plus 1. */
    uint32_t *modules;  /* By module: that of each selected site's stack, by node. */
};

/* As totals_hash_stacks(), but all stacks of one module are the same. */
static int hash_modules(struct query *q, const struct totals *by_site, struct leaks *leaks, uint64_t **out)
{
    struct view *v = q->view;
    TRY(view_need_names(v, q->err));
    TRY(arena_new(&q->arena, *out, v->names->nodes.count, q->err));
    TRY(arena_new(&q->arena, leaks->modules, v->names->nodes.count, q->err));
    struct frame_list modules = {0};
    int rc = 0;
    for (uint32_t site = 0; site < v->sites.count; site++) {
        uint32_t node = v->sites.items[site].stack;
        if (!by_site[site].count) continue;
        if ((rc = names_list_modules(v->names, node, &modules, q->err)) < 0) break;
        leaks->modules[node] = modules.items[0];
        (*out)[node] = mix_u64(modules.items[0] + UINT64_C(1));
    }
    free(modules.items);
    return rc;
}

static int add_leak(struct query *q, struct leaks *leaks, uint32_t site, struct totals totals)
{
    struct site at = q->view->sites.items[site];
    return array_push(&leaks->stacks, q->err,
                      (struct leak){.totals = totals,
                                    .names = q->view->names,
                                    .site = site,
                                    .stack = at.stack,
                                    .module = leaks->modules ? leaks->modules[at.stack] : 0,
                                    .is_reserved = at.allocator == ALLOCATOR_RESERVED});
}

/* Takes the sites with unfreed bytes, or else the others. */
static int gather_some(struct query *q, const struct totals *by_site, const uint64_t *hashes, bool are_unfreed,
                       const Heapwire__UnfreedQuery *options, struct leaks *leaks)
{
    const struct view *v = q->view;
    for (uint32_t site = 0; site < v->sites.count;) {
        struct {
            uint64_t hash;
            uint32_t site;
        } next[MAP_LOOKAHEAD];
        size_t count = 0;
        for (; site < v->sites.count && count < MAP_LOOKAHEAD; site++) {
            if (!by_site[site].count || (by_site[site].unfreed_bytes != 0) != are_unfreed) continue;
            next[count].site = site;
            next[count].hash = totals_group_hash(v, hashes, site, options->by_tag);
            map_prefetch(&leaks->by_hash, next[count++].hash);
        }
        for (size_t i = 0; i < count; i++) {
            uint64_t number = map_get(&leaks->by_hash, next[i].hash);
            if (number && leaks->stacks.items) {
                totals_add(&leaks->stacks.items[number - 1].totals, by_site[next[i].site]);
            } else if (are_unfreed || options->all_stacks) {
                TRY(add_leak(q, leaks, next[i].site, by_site[next[i].site]));
                TRY(map_put(&leaks->by_hash, next[i].hash, leaks->stacks.count, q->err));
            }
        }
    }
    return 0;
}

static int gather(struct query *q, const struct totals *by_site, const Heapwire__UnfreedQuery *options,
                  struct leaks *leaks)
{
    struct view *v = q->view;
    uint64_t *hashes;
    TRY(options->by_module ? hash_modules(q, by_site, leaks, &hashes) : totals_hash_stacks(q, &hashes));
    size_t unfreed_count = 0;
    for (uint32_t site = 0; site < v->sites.count; site++) unfreed_count += by_site[site].unfreed_bytes != 0;
    if (!options->by_module) {
        TRY(map_reserve(&leaks->by_hash, unfreed_count, q->err));
        TRY(array_reserve(&leaks->stacks, unfreed_count, q->err));
    }
    /* The sites with unfreed bytes make the list, and the others may then add to it. */
    TRY(gather_some(q, by_site, hashes, true, options, leaks));
    return gather_some(q, by_site, hashes, false, options, leaks);
}

static int largest_first(const void *left, const void *right)
{
    const struct leak *a = left, *b = right;
    int order = compare_u64(b->weight, a->weight);
    if (!order) order = compare_u64(b->totals.unfreed_bytes, a->totals.unfreed_bytes);
    if (!order && !a->totals.unfreed_bytes) order = compare_u64(b->totals.bytes, a->totals.bytes);
    /* One call often leaks as much in both, and committed pages matter more than address space. */
    if (!order) order = a->is_reserved - b->is_reserved;
    return order ? order : compare_u64(a->site, b->site);
}

static int compare_names(const struct names *n, uint32_t a, uint32_t b)
{
    char a_scratch[STACK_FRAME_NAME_BYTES], b_scratch[STACK_FRAME_NAME_BYTES];
    if (a == b) return 0;
    return strcmp(stack_frame_name(&n->frames.items[a], a_scratch), stack_frame_name(&n->frames.items[b], b_scratch));
}

static int by_module_name(const void *left, const void *right)
{
    const struct leak *a = left, *b = right;
    int order = compare_names(a->names, a->module, b->module);
    return order ? order : largest_first(left, right);
}

/* By the innermost function, then by its caller, and so on. */
static int by_function_names(const void *left, const void *right)
{
    const struct leak *a = left, *b = right;
    struct stack_walk a_walk = stack_walk_at(a->names, a->stack), b_walk = stack_walk_at(b->names, b->stack);
    for (;;) {
        uint32_t a_frame = 0, b_frame = 0;
        bool has_a = stack_walk_next(&a_walk, &a_frame), has_b = stack_walk_next(&b_walk, &b_frame);
        int order = has_a && has_b ? compare_names(a->names, a_frame, b_frame) : has_a - has_b;
        if (order) return order;
        if (!has_a) return largest_first(left, right);
    }
}

/* Puts the first `wanted_count` in order. Those that cannot be among them any more are not sorted. */
static void sort_first(struct leak *all, size_t count, uint64_t wanted_count,
                       int (*compare)(const void *, const void *))
{
    size_t kept_count = min_u64(wanted_count, count);
    qsort(all, kept_count, sizeof *all, compare);
    for (size_t i = kept_count; i < count; i++) {
        if (compare(&all[i], &all[wanted_count - 1]) < 0) all[kept_count++] = all[i];
        if (kept_count < 2 * wanted_count && i + 1 < count) continue;
        qsort(all, kept_count, sizeof *all, compare);
        kept_count = wanted_count;
    }
}

static void sort_leaks(struct leaks *leaks, const Heapwire__UnfreedQuery *options)
{
    if (!leaks->stacks.count) return;
    for (struct leak *leak = leaks->stacks.items; leak < array_end(&leaks->stacks); leak++) {
        if (options->sort == SORT(UNFREED_COUNT)) leak->weight = leak->totals.unfreed_count;
        if (options->sort == SORT(ALLOCATED_BYTES)) leak->weight = leak->totals.bytes;
        if (options->sort == SORT(ALLOCATION_COUNT)) leak->weight = leak->totals.count;
    }
    int (*compare)(const void *, const void *) = options->sort != SORT(NAME) ? largest_first
                                                 : options->by_module        ? by_module_name
                                                                             : by_function_names;
    sort_first(leaks->stacks.items, leaks->stacks.count, options->limit ? options->limit : UINT64_MAX, compare);
}

static int prepare_module(struct answer *a, uint32_t frame)
{
    uint32_t index;
    TRY(answer_stack_frame(a, frame, &index));
    a->stack.count = 0;
    return array_push(&a->stack, a->q->err, index);
}

static int send_stacks(struct answer *a, struct leaks *leaks, const Heapwire__UnfreedQuery *options)
{
    uint64_t limit = options->limit;
    struct view *v = a->q->view;
    size_t count = leaks->stacks.count;
    sort_leaks(leaks, options);
    size_t sent_count = answer_limit(a, count, limit);
    for (size_t i = 0; i < sent_count; i++) {
        const struct leak *leak = &leaks->stacks.items[i];
        struct site site = v->sites.items[leak->site];
        Heapwire__StackTotals *out;
        TRY(options->by_module ? prepare_module(a, leak->module) : answer_prepare_stack(a, site.stack));
        TRY(answer_add(a, stacks, out, 0));
        out->allocator = v->allocators.items[site.allocator].text;
        if (options->by_tag) TRY(answer_take_tag(a, site.tag, &out->tag));
        TRY(answer_take_stack(a, &out->stack, &out->n_stack));
        TRY(answer_make_totals(a, site.allocator, &leak->totals, false, &out->totals));
    }
    return 0;
}

int answer_unfreed(struct answer *a, const Heapwire__Request *request)
{
    const Heapwire__UnfreedQuery *options = request->unfreed;
    struct totals *by_site;
    TRY(view_expect_names(a->q->view, a->q->err));
    TRY(totals_of_allocations(a->q, &by_site));
    TRY(answer_allocator_totals(a, by_site));
    struct leaks leaks = {0};
    int rc = gather(a->q, by_site, options, &leaks);
    if (rc == 0) rc = send_stacks(a, &leaks, options);
    free(leaks.stacks.items);
    map_free(&leaks.by_hash);
    return rc;
}
