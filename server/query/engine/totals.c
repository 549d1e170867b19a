#include "server/query/engine/totals.h"

#include "proto/base/numbers.h"
#include "server/query/engine/block_totals.h"
#include "server/query/engine/chosen.h"
#include "server/query/engine/sifted_totals.h"
#include "server/query/engine/snapshot.h"
#include "server/query/engine/unfreed.h"

struct sum {
    struct query *q;
    struct totals *totals;
    bool of_frees;
    struct chosen *chosen; /* The allocations whose frees count. NULL for all. */
    uint64_t sign;         /* For the rows of the history or of a checkpoint. */
};

/* sign is 1, or UINT64_MAX to subtract. */
static void add_sample(const struct sum *s, const struct record *r, uint64_t sign)
{
    struct weight weight = view_weigh(s->q->view, r->site, r->id, r->size_bytes);
    struct tally t = tally_record(r->kind, weight), v = tally_variance(r->kind, weight);
    struct totals *totals = &s->totals[r->site];
    totals->count += sign * (s->of_frees ? t.free_count : t.allocation_count);
    totals->bytes += sign * (s->of_frees ? t.freed_bytes : t.allocated_bytes);
    totals->variance.count += sign * (s->of_frees ? v.free_count : v.allocation_count);
    totals->variance.bytes += sign * (s->of_frees ? v.freed_bytes : v.allocated_bytes);
}

static int add_block(struct sum *s, size_t block, uint64_t from, uint64_t to, uint64_t sign)
{
    struct query *q = s->q;
    bool is_filtered = q->selection.needs_scan, is_sampled = q->view->session.sample_bytes, has_any = true;
    bool needs_rest = q->selection.threads.count || q->selection.user_data.count;
    if (s->chosen && block >= q->view->folded.block_count) TRY(chosen_enter(s->chosen, block, &has_any));
    if (!has_any) return 0;
    TRY(view_read_block(q->view, block, needs_rest ? BLOCK_WANT_REST : 0, q->err));
    for (struct record_span span = blocks_records(&q->view->blocks, block, from, to); span.next < span.end;
         span.next++) {
        const struct record *r = span.next;
        if (is_filtered && (!query_selects_record(q, r) || (s->chosen && !chosen_has(s->chosen, r)))) continue;
        if (is_sampled) {
            add_sample(s, r, sign);
            continue;
        }
        struct tally t = tally_record(r->kind, weight_exact(r->size_bytes));
        s->totals[r->site].count += sign * (s->of_frees ? t.free_count : t.allocation_count);
        s->totals[r->site].bytes += sign * (s->of_frees ? t.freed_bytes : t.allocated_bytes);
    }
    return 0;
}

static int add_records(struct sum *s, uint64_t from, uint64_t to, uint64_t sign)
{
    struct query *q = s->q;
    const struct blocks *b = &q->view->blocks;
    struct block_span blocks = blocks_between(b, from, to), whole = {0};
    for (size_t block = blocks.first; block < blocks.end; block++) {
        bool is_whole = blocks_start(b, block) >= from && blocks_start(b, block + 1) <= to;
        if (is_whole && !s->of_frees && !q->view->session.sample_bytes) {
            whole = (struct block_span){whole.end ? whole.first : block, block + 1};
            continue;
        }
        TRY(query_progress(q, "reading events", block - blocks.first, blocks.end - blocks.first));
        TRY(add_block(s, block, from, to, sign));
    }
    return block_totals_add(q, whole, sign, s->totals);
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

/* The start of the window is a checkpoint without rows, whose totals are the sum of the history. */
static struct chunk nearest_checkpoint(const struct view *v, uint64_t position)
{
    struct chunk nearest = {.position = view_window_position(v)};
    for (size_t i = 0; i < v->indexes.checkpoints.count; i++)
        if (distance(v->indexes.checkpoints.items[i].position, position) < distance(nearest.position, position))
            nearest = v->indexes.checkpoints.items[i];
    return nearest;
}

static int add_history_row(void *sum, uint32_t site, const struct history_row *row)
{
    const struct sum *s = sum;
    const struct tally *t = &row->figures, *v = &row->variance;
    struct totals more = {.count = s->sign * (s->of_frees ? t->free_count : t->allocation_count),
                          .bytes = s->sign * (s->of_frees ? t->freed_bytes : t->allocated_bytes),
                          .variance = {.count = s->sign * (s->of_frees ? v->free_count : v->allocation_count),
                                       .bytes = s->sign * (s->of_frees ? v->freed_bytes : v->allocated_bytes)}};
    totals_add(&s->totals[site], more);
    return 0;
}

static int add_history(struct sum *s, uint64_t from, uint64_t to, uint64_t sign)
{
    s->sign = sign;
    return view_visit_history(s->q->view, from, to, add_history_row, s, s->q->err);
}

static size_t count_column(const struct sum *s)
{
    return s->of_frees ? TOTAL_FREES : TOTAL_ALLOCATIONS;
}

static size_t bytes_column(const struct sum *s)
{
    return s->of_frees ? TOTAL_FREED_BYTES : TOTAL_ALLOCATED_BYTES;
}

static int add_checkpoint_rows(void *sum, const struct chunk_reader *rows, size_t row_count, struct heapwire_error *err)
{
    (void)err;
    const struct sum *s = sum;
    struct totals *totals = s->totals + rows->first_row;
    const uint64_t *counts = rows->columns[count_column(s)], *bytes = rows->columns[bytes_column(s)], sign = s->sign;
    for (size_t i = 0; i < row_count; i++) {
        totals[i].count += sign * counts[i];
        totals[i].bytes += sign * bytes[i];
    }
    for (size_t i = 0; s->q->view->session.sample_bytes && i < row_count; i++) {
        totals[i].variance.count += sign * rows->columns[TOTAL_COLUMNS + count_column(s)][i];
        totals[i].variance.bytes += sign * rows->columns[TOTAL_COLUMNS + bytes_column(s)][i];
    }
    return 0;
}

static int add_checkpoint(struct sum *s, const struct chunk *checkpoint, uint64_t sign)
{
    struct view *v = s->q->view;
    unsigned columns = 1U << count_column(s) | 1U << bytes_column(s);
    s->sign = sign;
    return chunk_visit(&v->indexes.reader, checkpoint,
                       v->session.sample_bytes ? LIST_SAMPLED_CHECKPOINTS : LIST_CHECKPOINTS,
                       columns | columns << TOTAL_COLUMNS, v->store, add_checkpoint_rows, s, s->q->err);
}

static int add_up_to(struct sum *s, uint64_t position, const struct chunk *checkpoint, uint64_t sign)
{
    TRY(checkpoint->row_count ? add_checkpoint(s, checkpoint, sign)
                              : add_history(s, 0, view_window_position(s->q->view), sign));
    if (checkpoint->position < position) return add_records(s, checkpoint->position, position, sign);
    return add_records(s, position, checkpoint->position, 0 - sign);
}

static int add_range(struct sum *s, uint64_t from, uint64_t to)
{
    uint64_t window = view_window_position(s->q->view);
    if (from < window && from < to) {
        if (!from && to >= window) {
            struct chunk nearest = nearest_checkpoint(s->q->view, to);
            return add_up_to(s, to, &nearest, 1);
        }
        TRY(add_history(s, from, min_u64(to, window), 1));
        from = min_u64(to, window);
    }
    struct chunk before = nearest_checkpoint(s->q->view, from), after = nearest_checkpoint(s->q->view, to);
    if (to - from <= distance(before.position, from) + distance(after.position, to)) return add_records(s, from, to, 1);
    TRY(add_up_to(s, from, &before, UINT64_MAX));
    return add_up_to(s, to, &after, 1);
}

static void drop_unselected(const struct query *q, struct totals *totals)
{
    for (uint32_t site = 0; site < q->view->sites.count; site++)
        if (!query_selects_site(q, site)) totals[site] = (struct totals){0};
}

static void add_part(void *sum, const struct live_part *part)
{
    struct sum *s = sum;
    totals_add(s->totals + part->site, unfreed_totals(s->q->view, part));
}

static int add_judged(void *sum, const struct verdict *v)
{
    struct sum *s = sum;
    if (query_selects_id(s->q, v->id)) totals_add(s->totals + v->site, totals_of_allocation(weight_exact(v->bytes)));
    return 0;
}

static void add_judged_part(void *sum, const struct live_part *part)
{
    struct sum *s = sum;
    if (query_selects_id(s->q, part->id)) add_part(s, part);
}

/* A heap block is freed whole, so its verdict has its size. */
static int add_by_verdicts(struct sum *s)
{
    const struct selection *selection = &s->q->selection;
    uint64_t first_id = selection->from.next_id, end_id = selection->to.next_id;
    TRY(query_visit_verdicts(s->q, selection->reach.snapshot, first_id, end_id, add_judged, s));
    TRY(unfreed_visit(s->q, first_id, end_id, add_judged_part, s));
    drop_unselected(s->q, s->totals);
    return 0;
}

static int add_live_row(void *sum, uint32_t site, const struct history_row *row)
{
    totals_add(((struct sum *)sum)->totals + site,
               (struct totals){
                   .unfreed_count = row->figures.live_count,
                   .unfreed_bytes = row->figures.live_bytes,
                   .variance = {.unfreed_count = row->variance.live_count, .unfreed_bytes = row->variance.live_bytes}});
    return 0;
}

/* The history has all that was live at a moment, but not when it was made. */
static int add_unfreed(struct sum *s)
{
    struct query *q = s->q;
    const struct selection *selection = &q->selection;
    if (!unfreed_is_known(q) && !selection->from.position && selection->to.position == selection->horizon.position)
        return view_visit_history(q->view, 0, selection->horizon.position, add_live_row, s, q->err);
    return unfreed_visit(q, selection->from.next_id, selection->to.next_id, add_part, s);
}

static int make_totals(struct query *q, struct totals **out)
{
    TRY(arena_new(&q->arena, *out, q->view->sites.count, q->err));
    array_touch_zeros(*out, q->view->sites.count * sizeof **out);
    return 0;
}

int totals_of_allocations(struct query *q, struct totals **out)
{
    const struct selection *selection = &q->selection;
    TRY(make_totals(q, out));
    struct sum s = {.q = q, .totals = *out};
    if (selection->reach.is_alone && !selection->reach.has_pools) return add_by_verdicts(&s);
    if (selection->needs_scan) return sifted_totals_add(q, *out);
    TRY(add_range(&s, selection->from.position, selection->to.position));
    TRY(add_unfreed(&s));
    drop_unselected(q, *out);
    return 0;
}

/* A lifetime is the allocation's, which may have been made before the range and on any stack. */
static int choose_by_lifetime(struct sum *s, uint64_t from, uint64_t to)
{
    struct chosen_options options = {s->q->selection, .kept_suffice = true, .to_position = to};
    options.selection.from = (struct moment){.next_id = 1};
    options.selection.by_freed = false;
    options.selection.freed_from = options.selection.from;
    options.selection.freed_to = s->q->view->blocks.end;
    options.selection.stacks = options.selection.tags = NULL;
    options.selection.size_bytes = (struct bounds){0, UINT64_MAX};
    options.selection.threads = options.selection.user_data = (struct map){0};
    TRY(scan_check_late_frees(s->q, from, to));
    return chosen_open(s->q, &options, &s->chosen);
}

int totals_of_frees(struct query *q, struct totals **out)
{
    const struct selection *selection = &q->selection;
    TRY(make_totals(q, out));
    struct sum s = {.q = q, .totals = *out, .of_frees = true};
    uint64_t from = max_u64(selection->from.position, selection->freed_from.position);
    from = max_u64(from, query_first_free_position(q));
    uint64_t to = max_u64(from, min_u64(selection->to.position, selection->freed_to.position));
    int rc = selection->by_lifetime ? choose_by_lifetime(&s, from, to) : 0;
    if (rc == 0) rc = selection->needs_scan ? add_records(&s, from, to, 1) : add_range(&s, from, to);
    chosen_close(s.chosen);
    drop_unselected(q, *out);
    return rc;
}

int totals_hash_stacks(struct query *q, uint64_t **out)
{
    TRY(view_need_names(q->view, q->err));
    const struct names *n = q->view->names;
    TRY(arena_new(&q->arena, *out, n->nodes.count, q->err));
    uint64_t *hashes = *out;
    for (uint32_t node = 1; node < n->nodes.count; node++) {
        struct stack_walk frames = stack_walk_at(n, node);
        uint64_t hash = hashes[frames.next_node];
        while (frames.end > frames.frame) hash = mix_u64(hash + n->frames.items[--frames.end].place + 1);
        hashes[node] = hash;
    }
    return 0;
}

uint64_t totals_group_hash(const struct view *v, const uint64_t *stack_hashes, uint32_t site, bool by_tag)
{
    uint64_t hash = totals_site_hash(v, stack_hashes, site);
    return by_tag ? mix_u64(hash) + v->sites.items[site].tag : hash;
}

int totals_keep_unfreed(struct query *q, struct totals *by_site, bool by_tag)
{
    const struct view *v = q->view;
    uint64_t *hashes;
    TRY(totals_hash_stacks(q, &hashes));
    struct map unfreed = {0};
    int rc = 0;
    for (uint32_t site = 0; site < v->sites.count && rc == 0; site++)
        if (by_site[site].unfreed_bytes) rc = map_put(&unfreed, totals_group_hash(v, hashes, site, by_tag), 1, q->err);
    for (uint32_t site = 0; site < v->sites.count; site++)
        if (by_site[site].count && !map_get(&unfreed, totals_group_hash(v, hashes, site, by_tag)))
            by_site[site] = (struct totals){0};
    map_free(&unfreed);
    return rc;
}
