#include "server/query/engine/replay.h"

#include "proto/base/numbers.h"
#include "server/query/engine/scan.h"
#include "server/query/engine/totals.h"

static void choose(struct replay *r, uint64_t id)
{
    uint64_t index = id - r->q->selection.from.next_id;
    r->chosen_ids[index / 8] |= 1U << index % 8;
}

static int choose_scanned(void *replay, const struct scanned *s)
{
    choose(replay, s->record->id);
    return 0;
}

static int prepare(struct query *q, bool kept_suffice, struct replay *out)
{
    const struct view *v = q->view;
    const struct selection *s = &q->selection;
    *out = (struct replay){.q = q, .allocators = s->allocators, .kept_suffice = kept_suffice};
    bool is_filtered = s->needs_scan;
    for (uint32_t site = 0; site < v->sites.count && !is_filtered; site++)
        is_filtered = s->allocators[v->sites.items[site].allocator] && !query_selects_site(q, site);
    if (is_filtered) TRY(arena_new(&q->arena, out->chosen_ids, (s->to.next_id - s->from.next_id) / 8 + 1, q->err));
    return s->needs_scan ? scan_all(q, (struct scan_options){.kept_suffice = kept_suffice}, choose_scanned, out) : 0;
}

int replay_open(struct query *q, struct replay *out)
{
    return prepare(q, false, out);
}

int replay_open_live(struct query *q, struct replay *out)
{
    return prepare(q, true, out);
}

static bool touches_allocators(const struct replay *r, size_t block)
{
    const struct view *v = r->q->view;
    uint64_t fields[SUMMARY_FIELDS];
    for (size_t at = v->blocks.items[block].summary_start; view_next_summary(v, block, &at, fields);)
        if (r->allocators[fields[SUMMARY_ALLOCATOR]]) return true;
    return false;
}

/* What a site decides is noted as the allocations go by, which spares a pass. */
static void choose_by_site(struct replay *r, struct record_span records)
{
    const struct selection *s = &r->q->selection;
    for (const struct record *one = records.next; one < records.end; one++)
        if (!(one->kind & RECORD_FREE) && one->id >= s->from.next_id && one->id < s->to.next_id &&
            query_selects_site(r->q, one->site))
            choose(r, one->id);
}

struct visitor {
    struct replay *replay;
    replay_fn *visit;
    void *context;
};

static int visit_records(void *visitor, struct record_span records)
{
    const struct visitor *to = visitor;
    if (to->replay->chosen_ids && !to->replay->q->selection.needs_scan) choose_by_site(to->replay, records);
    return to->visit(to->context, records);
}

int replay_records(struct replay *r, uint64_t from, uint64_t to, unsigned wanted, replay_fn *visit, void *context)
{
    struct query *q = r->q;
    struct view *v = q->view;
    struct visitor visitor = {r, visit, context};
    if (from < min_u64(to, view_window_position(v))) {
        if (!r->kept_suffice || from || to < view_window_position(v))
            return view_refuse_folded(v, "the single events of that range", q->err);
        int rc = view_visit_kept(v, visit_records, &visitor, q->err);
        if (rc != 0) return rc == REPLAY_STOP ? 0 : rc;
        from = view_window_position(v);
    }
    struct block_span blocks = blocks_between(&v->blocks, from, to);
    for (size_t block = blocks.first; block < blocks.end; block++) {
        if (!touches_allocators(r, block)) continue;
        TRY(query_progress(q, "reading events", block - blocks.first, blocks.end - blocks.first));
        TRY(view_read_block(v, block, wanted, q->err));
        int rc = visit_records(&visitor, blocks_records(&v->blocks, block, from, to));
        if (rc != 0) return rc == REPLAY_STOP ? 0 : rc;
    }
    return 0;
}

int replay_merge_sites(struct query *q, uint32_t **out)
{
    const struct view *v = q->view;
    uint64_t *hashes;
    TRY(totals_hash_stacks(q, &hashes));
    TRY(arena_new(&q->arena, *out, v->sites.count, q->err));
    struct map first_by_hash = {0}; /* The site plus 1. */
    int rc = 0;
    for (uint32_t site = 0; site < v->sites.count && rc == 0; site++) {
        (*out)[site] = site;
        if (!query_selects_site(q, site)) continue;
        uint64_t hash = hashes[v->sites.items[site].stack] + replay_listed_allocator(q, site);
        uint64_t first_plus_1 = map_get(&first_by_hash, hash);
        if (first_plus_1)
            (*out)[site] = (uint32_t)first_plus_1 - 1;
        else
            rc = map_put(&first_by_hash, hash, site + 1, q->err);
    }
    map_free(&first_by_hash);
    return rc;
}
