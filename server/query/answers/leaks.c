/* What a snapshot found lost and kept per allocator, and the stacks of the lost blocks. */
#include "proto/base/numbers.h"
#include "server/query/answers/answers.h"
#include "server/query/engine/holder_graph.h"
#include "server/query/engine/judged.h"
#include "server/query/engine/suppressor.h"
#include "server/query/engine/totals.h"

struct amount {
    uint64_t count, bytes;
};

struct allocator_sum {
    struct amount lost, direct, kept, suppressed;
};

struct lost_stack {
    struct amount lost, direct;
    struct verdict example; /* The largest block, and one that is lost directly if any is. */
};

struct leaks {
    struct query *q;
    struct allocator_sum *allocators;
    ARRAY(struct lost_stack) stacks;
    uint64_t *stack_hashes; /* NULL until a block is lost. */
    struct map by_hash;     /* The index plus 1. */
    struct suppressor *suppressor;
    struct holder_graph lost; /* With suppressions: a block's label tells whether it is suppressed. */
};

static void add_block(struct amount *sum, const struct verdict *v)
{
    sum->count++;
    sum->bytes += v->bytes;
}

static void add_to_allocator(struct allocator_sum *sum, const struct verdict *v, bool is_suppressed)
{
    add_block(verdict_is_lost(v) && !is_suppressed ? &sum->lost : &sum->kept, v);
    if (is_suppressed)
        add_block(&sum->suppressed, v);
    else if (v->state == VERDICT_LOST_DIRECTLY)
        add_block(&sum->direct, v);
}

static int add_to_stack(struct leaks *l, const struct verdict *v)
{
    if (!l->stack_hashes) TRY(totals_hash_stacks(l->q, &l->stack_hashes));
    uint64_t hash = totals_site_hash(l->q->view, l->stack_hashes, v->site), number = map_get(&l->by_hash, hash);
    if (!number) {
        TRY(array_push(&l->stacks, l->q->err, (struct lost_stack){.example = *v}));
        TRY(map_put(&l->by_hash, hash, number = l->stacks.count, l->q->err));
    }
    struct lost_stack *stack = &l->stacks.items[number - 1];
    bool is_direct = v->state == VERDICT_LOST_DIRECTLY;
    add_block(&stack->lost, v);
    if (is_direct) add_block(&stack->direct, v);
    if (v->state == stack->example.state ? v->bytes > stack->example.bytes : is_direct) stack->example = *v;
    return 0;
}

static int add_verdict(void *leaks, const struct verdict *v)
{
    struct leaks *l = leaks;
    const struct view *view = l->q->view;
    size_t index = verdict_is_lost(v) && l->lost.count ? holder_graph_find(&l->lost, v->id) : l->lost.count;
    bool is_suppressed = index < l->lost.count && l->lost.labels[index];
    uint32_t allocator = view->sites.items[v->site].allocator, whole = allocators_whole(&view->allocators, allocator);
    add_to_allocator(&l->allocators[allocator], v, is_suppressed);
    if (whole != allocator) add_to_allocator(&l->allocators[whole], v, is_suppressed);
    return verdict_is_lost(v) && !is_suppressed ? add_to_stack(l, v) : 0;
}

static int label_suppressed(void *leaks, uint32_t from, uint32_t site, uint32_t *label)
{
    struct leaks *l = leaks;
    bool is_suppressed = from == true;
    if (!is_suppressed) TRY(suppressor_covers_site(l->suppressor, site, &is_suppressed));
    *label = is_suppressed;
    return 0;
}

/* A suppressed block takes those that it holds with it, whether or not it is selected itself. */
static int find_suppressed(struct leaks *l, const struct snapshot *s, const Heapwire__LeaksQuery *options)
{
    TRY(suppressor_open(l->q, options->suppressions, options->n_suppressions, &l->suppressor));
    TRY(holder_graph_load(l->q, s, (struct graph_options){.lost = true}, &l->lost));
    return holder_graph_label(&l->lost, label_suppressed, l);
}

static int make_lost(struct answer *a, struct amount lost, struct amount direct, Heapwire__Lost **out)
{
    TRY(arena_new(&a->arena, *out, 1, a->q->err));
    heapwire__lost__init(*out);
    (*out)->lost_count = lost.count;
    (*out)->lost_bytes = lost.bytes;
    (*out)->direct_count = direct.count;
    (*out)->direct_bytes = direct.bytes;
    return 0;
}

static int send_allocators(struct answer *a, const struct leaks *l, const struct snapshot *s)
{
    struct view *v = a->q->view;
    for (size_t i = 0; i < v->allocators.count; i++) {
        uint32_t id = v->allocators.order[i];
        struct allocator *allocator = &v->allocators.items[id];
        const struct allocator_sum *sum = &l->allocators[id];
        if (!a->q->selection.allocators[id] || !s->judged[id]) continue;
        Heapwire__LeakTotals *out;
        TRY(answer_add(a, leak_totals, out, strlen(allocator->name)));
        out->allocator = allocator->text;
        out->name = answer_allocator_name(allocator);
        out->kept_count = sum->kept.count;
        out->kept_bytes = sum->kept.bytes;
        out->suppressed_count = sum->suppressed.count;
        out->suppressed_bytes = sum->suppressed.bytes;
        TRY(make_lost(a, sum->lost, sum->direct, &out->lost));
    }
    return 0;
}

static int most_lost_first(const void *left, const void *right)
{
    const struct lost_stack *a = left, *b = right;
    int order = compare_u64(b->lost.bytes, a->lost.bytes);
    if (!order) order = compare_u64(b->direct.bytes, a->direct.bytes);
    return order ? order : compare_u64(a->example.id, b->example.id);
}

static int send_stacks(struct answer *a, struct leaks *l, uint64_t limit)
{
    struct view *v = a->q->view;
    size_t count = l->stacks.count;
    if (count) qsort(l->stacks.items, count, sizeof *l->stacks.items, most_lost_first);
    size_t sent_count = answer_limit(a, count, limit);
    for (size_t i = 0; i < sent_count; i++) {
        const struct lost_stack *stack = &l->stacks.items[i];
        struct site site = v->sites.items[stack->example.site];
        Heapwire__LostStack *out;
        TRY(answer_prepare_stack(a, site.stack));
        TRY(answer_add(a, lost_stacks, out, 0));
        out->allocator = v->allocators.items[site.allocator].text;
        out->example_id = stack->example.id;
        TRY(answer_take_stack(a, &out->stack, &out->n_stack));
        TRY(make_lost(a, stack->lost, stack->direct, &out->lost));
    }
    return 0;
}

static int answer_with(struct answer *a, struct leaks *l, const Heapwire__LeaksQuery *options)
{
    struct query *q = a->q;
    struct snapshot *s;
    TRY(query_choose_snapshot(q, &s));
    if (s != q->selection.reach.snapshot) TRY(query_warn_of_unjudged(q, s));
    if (options->n_suppressions) TRY(find_suppressed(l, s, options));

    struct judged_filter filter;
    TRY(judged_filter_make(q, &filter));
    TRY(arena_new(&q->arena, l->allocators, q->view->allocators.count, q->err));
    TRY(judged_visit(&filter, s, add_verdict, l));

    a->page.snapshot = &s->facts;
    TRY(send_allocators(a, l, s));
    return send_stacks(a, l, options->limit);
}

int answer_leaks(struct answer *a, const Heapwire__Request *request)
{
    struct leaks l = {.q = a->q};
    int rc = answer_with(a, &l, request->leaks);
    free(l.stacks.items);
    map_free(&l.by_hash);
    holder_graph_free(&l.lost);
    return rc;
}
