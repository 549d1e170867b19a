#include "server/query/engine/scan.h"

#include "proto/base/numbers.h"
#include "server/query/engine/unfreed.h"
#include "server/query/view/survivors_replay.h"
#include "server/store/vm_call.h"

/* Outcomes are gathered for a window of blocks at a time. The first windows are small, for the sake of a first page. */
enum { MAX_WINDOW_BLOCKS = 64 };

struct scan {
    struct query *q;
    struct scan_options options;
    bool *wanted_blocks;
    uint64_t *row_counts;  /* By block: of the unfreed allocations, or else of all that its summary has. */
    bool selects_by_stack; /* Some of a selected allocator's sites are not selected. */
    size_t window_blocks;
    /* The window starts one id early, where the reservation of its first allocation may be. */
    uint64_t first_id;
    struct outcome *outcomes;
    bool is_folded; /* Then the window is one folded block, and the outcomes after the first are as its rows. */
};

static bool is_listed(const struct scan *s, uint32_t allocator)
{
    const struct selection *selection = &s->q->selection;
    if (!s->options.virtual_calls) return selection->allocators[allocator];
    if (allocator == ALLOCATOR_VIRTUAL)
        return selection->allocators[allocator] || selection->allocators[ALLOCATOR_RESERVED];
    if (allocator == ALLOCATOR_MAPPED && !selection->names_allocators) return false;
    return (allocator == ALLOCATOR_RESERVED || allocator == ALLOCATOR_MAPPED) && selection->allocators[allocator];
}

/* A summary counts a Windows heap's allocations under `heap` too. */
static bool is_counted_apart(const struct query *q, uint32_t allocator)
{
    return q->view->allocators.items[allocator].kind != ALLOCATOR_HEAP_HANDLE ||
           !q->selection.allocators[ALLOCATOR_HEAP];
}

static void want_block_of_part(void *scan, const struct live_part *part)
{
    struct scan *s = scan;
    const struct view *v = s->q->view;
    struct site site = v->sites.items[part->site];
    if (!part->counts || !query_selects_stack_and_tag(s->q, site) || !query_selects_id(s->q, part->id)) return;
    size_t block = blocks_find_id(&v->blocks, part->id);
    s->wanted_blocks[block] |= is_listed(s, site.allocator);
    s->row_counts[block] += query_selects_site(s->q, part->site);
    if (s->options.virtual_calls && site.allocator == ALLOCATOR_RESERVED)
        s->wanted_blocks[blocks_find_id(&v->blocks, part->id + 1)] = true;
}

int scan_open(struct query *q, struct scan_options options, struct scan **out)
{
    const struct view *v = q->view;
    const struct selection *selection = &q->selection;
    struct scan *s;
    TRY(arena_new(&q->arena, s, 1, q->err));
    *s = (struct scan){.q = q, .options = options, .window_blocks = 1};
    TRY(arena_new(&q->arena, s->wanted_blocks, v->blocks.count, q->err));
    TRY(arena_new(&q->arena, s->row_counts, v->blocks.count, q->err));
    for (uint32_t site = 0; site < v->sites.count; site++)
        s->selects_by_stack |= selection->allocators[v->sites.items[site].allocator] && !query_selects_site(q, site);
    uint64_t most_ids = min_u64((uint64_t)MAX_WINDOW_BLOCKS * BLOCK_RECORDS, v->blocks.end.next_id) + 2;
    TRY(arena_new(&q->arena, s->outcomes, most_ids, q->err));
    *out = s;
    if (options.unfreed_only)
        return unfreed_visit(q, selection->from.next_id, selection->to.next_id, want_block_of_part, s);

    struct block_span blocks = blocks_between(&q->view->blocks, selection->from.position, selection->to.position);
    if (blocks.first < min_u64(blocks.end, v->folded.block_count) && !options.kept_suffice &&
        !selection->reach.snapshot)
        return view_refuse_folded(v, "the allocations of that range that have been freed", q->err);
    for (size_t block = blocks.first; block < blocks.end; block++) {
        if (block < v->folded.block_count) s->wanted_blocks[block] = query_may_select_in_block(q, block);
        uint64_t fields[SUMMARY_FIELDS];
        for (size_t at = v->blocks.items[block].summary_start; view_next_summary(v, block, &at, fields);) {
            uint32_t allocator = (uint32_t)fields[SUMMARY_ALLOCATOR];
            if (!fields[SUMMARY_ALLOCATIONS] || !is_listed(s, allocator)) continue;
            s->wanted_blocks[block] = query_may_select_in_block(q, block);
            if (is_counted_apart(q, allocator)) s->row_counts[block] += fields[SUMMARY_ALLOCATIONS];
        }
    }
    return 0;
}

/* An allocation that a folded block does not keep gets a place after all others. */
static inline struct outcome *outcome_of(const struct scan *s, uint64_t id)
{
    if (!s->is_folded || id == s->first_id) return &s->outcomes[id - s->first_id];
    return &s->outcomes[folded_find_row(&s->q->view->folded, id) + 1];
}

static void note_part(void *scan, const struct live_part *part)
{
    struct outcome *outcome = outcome_of(scan, part->id);
    outcome->unfreed_bytes += part->bytes;
    outcome->is_unfreed = true;
}

static void note_free(struct scan *s, uint64_t id, unsigned kind, uint64_t position, uint64_t time_ns)
{
    if (kind & RECORD_LEAVES) return;
    outcome_of(s, id)->freed_position = position;
    outcome_of(s, id)->freed_ns = time_ns;
}

static void note_far_free(void *scan, const struct far_free *far)
{
    note_free(scan, far->id, far->kind, far->position, far->time_ns);
}

static bool asks_when_freed(const struct scan *s)
{
    return s->q->selection.by_freed || s->q->selection.by_lifetime;
}

static int gather_outcomes(struct scan *s, struct block_span window)
{
    struct query *q = s->q;
    s->first_id = blocks_first_id(&q->view->blocks, window.first) - 1;
    uint64_t end_id = blocks_first_id(&q->view->blocks, window.end);
    const struct kept_records *kept = &q->view->folded.rows;
    s->is_folded = window.first < q->view->folded.block_count;
    /* Working the survivors out reads other folded blocks, so it comes first. */
    if (s->is_folded) TRY(view_need_survivors(q->view, false, q->err));
    if (s->is_folded) TRY(view_read_kept(q->view, window.first, q->err));
    if (s->is_folded && kept->count) s->first_id = kept->items[0].record.id - 1;
    memset(s->outcomes, 0, (s->is_folded ? kept->count + 2 : end_id - s->first_id) * sizeof *s->outcomes);
    end_id = min_u64(end_id, q->selection.to.next_id);
    TRY(unfreed_visit(q, s->first_id, end_id, note_part, s));
    if (!asks_when_freed(s)) return 0;
    struct far_search search = {s->first_id, end_id, 0, q->selection.horizon.position, NULL, true};
    return far_frees_visit(q->view, search, note_far_free, s, q->err);
}

static bool selects_outcome(const struct selection *s, const struct scanned *one)
{
    const struct outcome *outcome = &one->outcome;
    if (!s->by_freed && !s->by_lifetime) return true;
    return !outcome->is_unfreed && outcome->freed_position >= s->freed_from.position &&
           outcome->freed_position < s->freed_to.position &&
           bounds_hold(s->lifetime_ns, outcome->freed_ns - one->record->time_ns);
}

static bool select_row(const struct scan *s, const struct record *r, struct scanned *out)
{
    const struct query *q = s->q;
    struct site site = q->view->sites.items[r->site];
    if (!is_listed(s, site.allocator) || !query_selects_stack_and_tag(q, site)) return false;
    const struct outcome *outcome = outcome_of(s, r->id);
    *out = (struct scanned){.record = r, .outcome = *outcome};
    if (site.allocator == ALLOCATOR_RESERVED) {
        if (s->options.virtual_calls && vm_call_unpack(r->detail).paired) return false;
        out->reservation = *outcome;
    } else if (site.allocator == ALLOCATOR_VIRTUAL) {
        if (vm_call_unpack(r->detail).paired)
            out->reservation = *outcome_of(s, r->id - 1);
        else if (!q->selection.allocators[ALLOCATOR_VIRTUAL])
            return false;
    }
    if (s->options.unfreed_only && !outcome->is_unfreed && !(s->options.virtual_calls && out->reservation.is_unfreed))
        return false;
    return !q->selection.needs_scan || (query_selects_record(q, r) && selects_outcome(&q->selection, out));
}

static int scan_kept(struct scan *s, scan_fn *visit, void *context)
{
    const struct selection *selection = &s->q->selection;
    const struct kept_records *rows = &s->q->view->folded.rows;
    for (const struct kept_record *row = rows->items; row < array_end(rows); row++) {
        struct scanned one;
        uint64_t id = row->record.id;
        if (id < selection->from.next_id || id >= selection->to.next_id || !select_row(s, &row->record, &one)) continue;
        int rc = visit(context, &one);
        if (rc != 0) return rc;
    }
    return 0;
}

static int scan_block(struct scan *s, size_t block, scan_fn *visit, void *context)
{
    struct query *q = s->q;
    struct view *v = q->view;
    struct block_span all = blocks_between(&q->view->blocks, q->selection.from.position, q->selection.to.position);
    TRY(query_progress(q, "reading events", block - all.first, all.end - all.first));
    if (s->is_folded) return scan_kept(s, visit, context);
    TRY(view_read_block(v, block, BLOCK_WANT_ALL, q->err));
    if (asks_when_freed(s)) {
        for (struct record_span r = blocks_records(&v->blocks, block, 0, q->selection.horizon.position); r.next < r.end;
             r.next++)
            if ((r.next->kind & (RECORD_FREE | RECORD_FAR)) == RECORD_FREE)
                note_free(s, r.next->id, r.next->kind, blocks_position_of(&v->blocks, block, r.next), r.next->time_ns);
    }
    uint64_t first_id = blocks_first_id(&v->blocks, block);
    uint64_t end_id = min_u64(blocks_first_id(&v->blocks, block + 1), q->selection.to.next_id);
    for (uint64_t id = max_u64(first_id, q->selection.from.next_id); id < end_id; id++) {
        struct scanned one;
        if (!select_row(s, blocks_allocation(&v->blocks, block, id), &one)) continue;
        int rc = visit(context, &one);
        if (rc != 0) return rc;
    }
    return 0;
}

int scan_blocks(struct scan *s, struct block_span blocks, scan_fn *visit, void *context)
{
    for (size_t first = blocks.first; first < blocks.end;) {
        if (!s->wanted_blocks[first]) {
            first++;
            continue;
        }
        struct block_span window = {first, min_u64(first + s->window_blocks, blocks.end)};
        if (first < s->q->view->folded.block_count) window.end = first + 1;
        while (!s->wanted_blocks[window.end - 1]) window.end--;
        s->window_blocks = min_u64(s->window_blocks * 4, MAX_WINDOW_BLOCKS);
        TRY(gather_outcomes(s, window));
        for (; first < window.end; first++) {
            int rc = s->wanted_blocks[first] ? scan_block(s, first, visit, context) : 0;
            if (rc != 0) return rc;
        }
    }
    return 0;
}

bool scan_counts_quickly(const struct scan *s)
{
    return !s->options.virtual_calls && !s->q->selection.needs_scan;
}

static int count_one(void *count, const struct scanned *s)
{
    (void)s;
    ++*(uint64_t *)count;
    return 0;
}

static int count_block(struct scan *s, size_t block, uint64_t *count)
{
    struct query *q = s->q;
    uint64_t from = q->selection.from.position, to = q->selection.to.position,
             start = blocks_start(&q->view->blocks, block);
    bool is_whole = start >= from && start + q->view->blocks.items[block].info.record_count <= to;
    /* The summaries of a sample count what the rows stand for. */
    if (s->options.unfreed_only || (is_whole && !s->selects_by_stack && !q->view->session.sample_bytes)) {
        *count += s->row_counts[block];
        return 0;
    }
    struct block_span all = blocks_between(&q->view->blocks, from, to);
    TRY(query_progress(q, "counting rows", block - all.first, all.end - all.first));
    TRY(view_read_block(q->view, block, 0, q->err));
    for (struct record_span r = blocks_records(&q->view->blocks, block, from, to); r.next < r.end; r.next++)
        *count += !(r.next->kind & RECORD_FREE) && query_selects_site(q, r.next->site);
    return 0;
}

int scan_count(struct scan *s, struct block_span blocks, uint64_t *out)
{
    *out = 0;
    if (!scan_counts_quickly(s)) return scan_blocks(s, blocks, count_one, out);
    for (size_t block = blocks.first; block < blocks.end; block++)
        if (s->wanted_blocks[block]) TRY(count_block(s, block, out));
    return 0;
}

static void note_late_free(void *last_ns, const struct far_free *far)
{
    if (far->kind & RECORD_LATE) *(uint64_t *)last_ns = max_u64(*(uint64_t *)last_ns, far->time_ns + 1);
}

int scan_check_late_frees(struct query *q, uint64_t from, uint64_t to)
{
    struct view *v = q->view;
    if (!v->session.late_free_count || from >= to) return 0;
    uint64_t after_ns = 0;
    struct far_search search = {.first_id = 1,
                                .end_id = v->facts.window.start.next_id,
                                .from_position = max_u64(from, view_window_position(v)),
                                .to_position = v->blocks.end.position};
    TRY(far_frees_visit(v, search, note_late_free, &after_ns, q->err));
    return after_ns ? view_refuse_before(v, "the allocation of a late free", after_ns, q->err) : 0;
}

int scan_all(struct query *q, struct scan_options options, scan_fn *visit, void *context)
{
    struct scan *s;
    TRY(scan_open(q, options, &s));
    return scan_blocks(s, blocks_between(&q->view->blocks, q->selection.from.position, q->selection.to.position), visit,
                       context);
}
