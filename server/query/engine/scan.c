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
    struct sieve *sieve;
    size_t window_blocks;
    /* The window starts one id early, where the reservation of its first allocation may be. */
    uint64_t first_id;
    struct outcome *outcomes;
    bool is_folded; /* Then the window is one folded block, and the outcomes after the first are as its rows. */
};

static bool is_listed(const struct scan *s, uint32_t allocator)
{
    const struct selection *selection = &s->q->selection;
    if (selection->user_data.count && s->q->view->allocators.items[allocator].kind != ALLOCATOR_CUSTOM) return false;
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

static int open_sieve(struct scan *s)
{
    struct query *q = s->q;
    bool *sites, has_all = true;
    TRY(arena_new(&q->arena, sites, q->view->sites.count, q->err));
    for (size_t i = 0; i < q->view->sites.count; i++) {
        struct site site = q->view->sites.items[i];
        has_all &= sites[i] = is_listed(s, site.allocator) && query_selects_stack_and_tag(q, site);
    }
    return sieve_open(q, s->wanted_blocks, has_all ? NULL : sites, &s->sieve);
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
    /* The blocks of unfreed allocations are wanted by their sites already. */
    if (options.needs_sieve || selection->needs_scan || (s->selects_by_stack && !options.unfreed_only))
        TRY(open_sieve(s));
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

struct sieve *scan_sieve(const struct scan *s)
{
    return s->sieve;
}

/* Whether its row_counts has exactly the selected allocations, if the scan counts quickly. */
static bool is_counted_by_summary(const struct scan *s, size_t block)
{
    const struct query *q = s->q;
    /* The summaries of a sample count what the rows stand for. */
    return blocks_start(&q->view->blocks, block) >= q->selection.from.position &&
           blocks_start(&q->view->blocks, block + 1) <= q->selection.to.position && !s->selects_by_stack &&
           !q->view->session.sample_bytes;
}

static int compare_keys(const void *left, const void *right)
{
    return compare_u64(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* A block of which all is selected has a selected allocation at each of its bounds. That need not hold of the last,
 * whose bounds may have widened since a live view's moment. */
int scan_bound_sizes(const struct scan *s, size_t count, bool of_largest, struct bounds *out)
{
    const struct blocks *b = &s->q->view->blocks;
    struct block_span all = s->sieve->all;
    *out = s->q->selection.size_bytes;
    if (!scan_counts_quickly(s) || s->options.unfreed_only || count > all.end - all.first) return 0;
    uint64_t *keys;
    size_t key_count = 0;
    TRY(arena_new(&s->q->arena, keys, all.end - all.first, s->q->err));
    for (size_t block = all.first; block < all.end && block + 1 < b->count; block++) {
        struct bounds sizes = b->bounds[block].size_bytes;
        if (s->wanted_blocks[block] && is_counted_by_summary(s, block) && sizes.max < UINT64_MAX &&
            s->row_counts[block] == b->items[block].info.allocation_count)
            keys[key_count++] = of_largest ? ~sizes.max : sizes.min;
    }
    if (key_count < count) return 0;
    qsort(keys, key_count, sizeof *keys, compare_keys);
    *out = of_largest ? (struct bounds){~keys[count - 1], UINT64_MAX} : (struct bounds){0, keys[count - 1]};
    return 0;
}

/* With a sieve, the block must be in its round. */
static bool has_any(const struct scan *s, size_t block)
{
    if (!s->sieve) return s->wanted_blocks[block];
    return sieve_bits(s->sieve, block) &&
           bounds_meet(s->q->view->blocks.bounds[block].size_bytes, s->sieve->size_bytes);
}

static int gather_outcomes(struct scan *s, struct block_span window)
{
    struct query *q = s->q;
    const struct blocks *b = &q->view->blocks;
    s->first_id = blocks_first_id(b, window.first) - 1;
    const struct kept_records *kept = &q->view->folded.rows;
    s->is_folded = window.first < q->view->folded.block_count;
    if (s->is_folded) {
        /* Working the survivors out reads other folded blocks, so it comes first. */
        TRY(view_need_survivors(q->view, false, q->err));
        TRY(view_read_kept(q->view, window.first, q->err));
        if (kept->count) s->first_id = kept->items[0].record.id - 1;
        memset(s->outcomes, 0, (kept->count + 2) * sizeof *s->outcomes);
    }
    for (size_t block = window.first; block < window.end && !s->is_folded; block++)
        if (has_any(s, block))
            memset(outcome_of(s, blocks_first_id(b, block) - 1), 0,
                   (b->items[block].info.allocation_count + 1) * sizeof *s->outcomes);
    return unfreed_visit(q, s->first_id, min_u64(blocks_first_id(b, window.end), q->selection.to.next_id), note_part,
                         s);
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
    return !s->options.unfreed_only || outcome->is_unfreed || (s->options.virtual_calls && out->reservation.is_unfreed);
}

static int scan_block(struct scan *s, size_t block, scan_fn *visit, void *context)
{
    struct query *q = s->q;
    struct view *v = q->view;
    struct block_span all = blocks_between(&q->view->blocks, q->selection.from.position, q->selection.to.position);
    if (!s->sieve) TRY(query_progress(q, "reading events", block - all.first, all.end - all.first));
    if (s->sieve) TRY(sieve_progress(s->sieve, q));
    if (!s->is_folded) TRY(view_read_block(v, block, BLOCK_WANT_ALL, q->err));
    const struct block_info *info = &v->blocks.items[block].info;
    struct block_bits each;
    block_bits_fill(&each, 0, s->is_folded ? v->folded.rows.count : info->allocation_count);
    if (s->sieve) block_bits_keep(&each, sieve_bits(s->sieve, block));
    FOR_EACH_BIT (i, &each) {
        const struct record *r =
            s->is_folded ? &v->folded.rows.items[i].record : blocks_allocation(&v->blocks, block, info->first_id + i);
        struct scanned one;
        if (r->id < q->selection.from.next_id || r->id >= q->selection.to.next_id || !select_row(s, r, &one)) continue;
        int rc = visit(context, &one);
        if (rc != 0) return rc;
    }
    return 0;
}

int scan_blocks(struct scan *s, struct block_span blocks, scan_fn *visit, void *context)
{
    for (size_t first = blocks.first; first < blocks.end;) {
        if (s->sieve && s->wanted_blocks[first]) TRY(sieve_cover(s->sieve, first));
        if (!s->wanted_blocks[first] || !has_any(s, first)) {
            first++;
            continue;
        }
        struct block_span window = {first, min_u64(first + s->window_blocks, blocks.end)};
        if (s->sieve) window.end = min_u64(window.end, s->sieve->round.end);
        if (first < s->q->view->folded.block_count) window.end = first + 1;
        while (!has_any(s, window.end - 1)) window.end--;
        s->window_blocks = min_u64(s->window_blocks * 4, MAX_WINDOW_BLOCKS);
        TRY(gather_outcomes(s, window));
        for (; first < window.end; first++) {
            int rc = has_any(s, first) ? scan_block(s, first, visit, context) : 0;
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
    if (s->options.unfreed_only || is_counted_by_summary(s, block)) {
        *count += s->row_counts[block];
        return 0;
    }
    struct block_span all = blocks_between(&q->view->blocks, q->selection.from.position, q->selection.to.position);
    TRY(query_progress(q, "counting rows", block - all.first, all.end - all.first));
    TRY(view_read_parts(q->view, block, PART_SITES, q->err));
    const struct block_table *t = q->view->blocks.reader.table;
    for (uint64_t i = 0, id = t->info.first_id; i < t->info.allocation_count; i++, id++)
        *count += id >= q->selection.from.next_id && id < q->selection.to.next_id && query_selects_site(q, t->sites[i]);
    return 0;
}

static int count_sifted(struct scan *s, size_t block, uint64_t *count)
{
    TRY(sieve_cover(s->sieve, block));
    *count += s->sieve->counts[block - s->sieve->round.first];
    return 0;
}

static bool sieve_is_exact(const struct scan *s)
{
    return s->sieve && !s->options.virtual_calls && !s->options.unfreed_only;
}

int scan_count(struct scan *s, struct block_span blocks, uint64_t *out)
{
    *out = 0;
    bool is_sifted = sieve_is_exact(s) && (s->q->selection.needs_scan || s->selects_by_stack);
    if (!is_sifted && !scan_counts_quickly(s)) return scan_blocks(s, blocks, count_one, out);
    for (size_t block = blocks.first; block < blocks.end; block++)
        if (s->wanted_blocks[block]) TRY(is_sifted ? count_sifted(s, block, out) : count_block(s, block, out));
    return 0;
}

struct late_frees {
    const struct query *q;
    uint64_t after_ns;
};

static void note_late_free(void *late_frees, const struct far_free *far)
{
    struct late_frees *l = late_frees;
    if (far->kind & RECORD_LATE && l->q->selection.allocators[l->q->view->sites.items[far->site].allocator])
        l->after_ns = max_u64(l->after_ns, far->time_ns + 1);
}

int scan_check_late_frees(struct query *q, uint64_t from, uint64_t to)
{
    struct view *v = q->view;
    if (!v->session.late_free_count || from >= to) return 0;
    struct late_frees late = {q, 0};
    struct far_search search = {.first_id = 1,
                                .end_id = v->facts.window.start.next_id,
                                .from_position = max_u64(from, view_window_position(v)),
                                .to_position = v->blocks.end.position,
                                .needs_times = true};
    TRY(far_frees_visit(v, search, note_late_free, &late, q->err));
    return late.after_ns ? view_refuse_before(v, "the allocation of a late free", late.after_ns, q->err) : 0;
}

int scan_all(struct query *q, struct scan_options options, scan_fn *visit, void *context)
{
    struct scan *s;
    TRY(scan_open(q, options, &s));
    return scan_blocks(s, blocks_between(&q->view->blocks, q->selection.from.position, q->selection.to.position), visit,
                       context);
}
