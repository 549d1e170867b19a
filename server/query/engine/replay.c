#include "server/query/engine/replay.h"

#include "proto/base/numbers.h"
#include "server/query/engine/totals.h"

static int prepare(struct query *q, bool kept_suffice, struct replay *out)
{
    const struct selection *s = &q->selection;
    *out = (struct replay){.q = q, .allocators = s->allocators, .kept_suffice = kept_suffice};
    if (!query_has_filters(q)) return 0;
    return chosen_open(q, &(struct chosen_options){*s, kept_suffice, s->to.position, 0}, &out->chosen);
}

void replay_close(struct replay *r)
{
    chosen_close(r->chosen);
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

int replay_records(struct replay *r, uint64_t from, uint64_t to, unsigned wanted, replay_fn *visit, void *context)
{
    struct query *q = r->q;
    struct view *v = q->view;
    if (from < min_u64(to, view_window_position(v))) {
        if (!r->kept_suffice || from || to < view_window_position(v))
            return view_refuse_folded(v, "the single events of that range", q->err);
        int rc = view_visit_kept(v, visit, context, q->err);
        if (rc != 0) return rc == REPLAY_STOP ? 0 : rc;
        from = view_window_position(v);
    }
    struct block_span blocks = blocks_between(&v->blocks, from, to);
    for (size_t block = blocks.first; block < blocks.end; block++) {
        if (!touches_allocators(r, block)) continue;
        TRY(query_progress(q, "reading events", block - blocks.first, blocks.end - blocks.first));
        if (r->chosen) TRY(chosen_enter(r->chosen, block, &(bool){0}));
        TRY(view_read_block(v, block, wanted, q->err));
        int rc = visit(context, blocks_records(&v->blocks, block, from, to));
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
