#include "server/query/growth/history.h"

#include "proto/base/numbers.h"
#include "proto/base/search.h"
#include "server/query/engine/totals.h"
#include "server/query/engine/unfreed.h"
#include "server/query/growth/near_lives.h"

struct history {
    struct query *q;
    const struct moment *moments;
    size_t moment_count;
    uint64_t *stack_hashes;
    struct map site_by_hash; /* The site plus 1. */
    uint32_t *merged_sites;  /* The same by site, or 0 until it is needed. */
    bool *selected_sites;
    struct change_sums sums;
    size_t last_end; /* The first moment after the last life. */
    struct replacement *replacement;

    /* The first so many moments are before the window, and their figures come from the session's history. */
    size_t folded_count, folded_moment;
    struct unkept {
        int64_t count, bytes;
    } * unkept; /* By site, for the replacement: what it gained in blocks that are not kept. */
    int rc;
};

/* The first moment that comes after the allocation, and after the record at the position. */

static size_t moment_after_id(const struct history *h, uint64_t id)
{
    size_t at;
    SEARCH(at, h->moment_count, h->moments[at].next_id <= id);
    return at;
}

static size_t moment_after_position(const struct history *h, uint64_t position)
{
    size_t at;
    SEARCH(at, h->moment_count, h->moments[at].position <= position);
    return at;
}

static inline int add_change(struct history *h, struct change change)
{
    return change_sums_add(&h->sums, change, h->q->err);
}

/* The one site that stands for all that read the same. */
static inline int merge_site(struct history *h, uint32_t own, uint32_t *out)
{
    if (!h->merged_sites[own]) {
        uint64_t hash = totals_site_hash(h->q->view, h->stack_hashes, own), number = map_get(&h->site_by_hash, hash);
        if (!number) TRY(map_put(&h->site_by_hash, hash, number = own + 1, h->q->err));
        h->merged_sites[own] = (uint32_t)number;
    }
    *out = h->merged_sites[own] - 1;
    return 0;
}

static void add_unkept(struct history *h, uint32_t site, int sign, uint64_t count, uint64_t size_bytes)
{
    if (!h->unkept) return;
    h->unkept[site].count = (int64_t)((uint64_t)h->unkept[site].count + (uint64_t)sign * count);
    h->unkept[site].bytes = (int64_t)((uint64_t)h->unkept[site].bytes + (uint64_t)sign * size_bytes);
}

/* Bytes of an allocation that a free at this position takes. */
static int add_life(struct history *h, struct live_part part, uint64_t free_position)
{
    /* Frees come in runs that are in order. */
    size_t end = h->last_end;
    if ((end && h->moments[end - 1].position > free_position) ||
        (end < h->moment_count && h->moments[end].position <= free_position))
        end = h->last_end = moment_after_position(h, free_position);
    if (!end || h->moments[end - 1].next_id <= part.id) return 0;
    size_t first = end == 1 || h->moments[end - 2].next_id <= part.id ? end - 1 : moment_after_id(h, part.id);
    bool is_selected = h->selected_sites[part.site] && query_selects_id(h->q, part.id);
    int gain = h->replacement ? (end == h->moment_count) - (first == 0) : 0;
    bool ends_folded = h->folded_count == h->moment_count;
    add_unkept(h, part.site, (first == 0) - ends_folded, part.counts, part.bytes);
    if (!is_selected && !gain) return 0;
    uint32_t site;
    TRY(merge_site(h, part.site, &site));
    if (gain) TRY(replacement_add_block(h->replacement, h->q->view, site, part.bytes, gain, h->q->err));
    if (!is_selected) return 0;
    struct weight w = view_weigh(h->q->view, part.site, part.id, part.bytes);
    if (end == h->moment_count && w.bytes_variance)
        TRY(add_change(h, (struct change){site, (uint32_t)first, .lasting_variance = w.bytes_variance}));
    first = max_u64(first, h->folded_count);
    if (first >= end) return 0;
    TRY(add_change(h, (struct change){site, (uint32_t)first, w.bytes, w.bytes_variance, 0}));
    if (end == h->moment_count) return 0;
    return add_change(h, (struct change){site, (uint32_t)end, 0 - w.bytes, 0 - w.bytes_variance, 0});
}

static void add_survivor(void *history, const struct live_part *part)
{
    struct history *h = history;
    if (h->rc == 0) h->rc = add_life(h, *part, UINT64_MAX);
}

static void add_far_free(void *history, const struct far_free *far)
{
    struct history *h = history;
    struct live_part part;
    if (h->rc == 0 && unfreed_far_part(far, &part)) h->rc = add_life(h, part, far->position);
}

static bool spans_a_moment(void *history, const struct chunk *chunk)
{
    return moment_after_id(history, chunk->low_id) < moment_after_position(history, chunk->position);
}

static int add_near_life(void *history, struct live_part part, uint64_t free_position)
{
    return add_life(history, part, free_position);
}

/* add_life() gives the first moment of the window all its live bytes, so what the history adds is taken back there. */
static int add_history_row(void *history, uint32_t own_site, const struct history_row *row)
{
    struct history *h = history;
    uint64_t size_bytes = row->figures.live_bytes, variance = row->variance.live_bytes;
    bool ends_folded = h->folded_count == h->moment_count;
    add_unkept(h, own_site, ends_folded - (h->folded_moment == 0), row->figures.live_count, size_bytes);
    if ((!size_bytes && !variance) || !query_selects_site(h->q, own_site)) return 0;
    uint32_t site;
    TRY(merge_site(h, own_site, &site));
    TRY(add_change(h, (struct change){site, (uint32_t)h->folded_moment, size_bytes, variance, 0}));
    return ends_folded
               ? 0
               : add_change(h, (struct change){site, (uint32_t)h->folded_count, 0 - size_bytes, 0 - variance, 0});
}

static int add_folded_moments(struct history *h)
{
    struct query *q = h->q;
    struct view *v = q->view;
    if (h->replacement && h->moments[0].time_ns < v->facts.window.older_frees_ns)
        return view_refuse_folded(v, "the early frees of older blocks", q->err);
    SEARCH(h->folded_count, h->moment_count, h->moments[h->folded_count].position < view_window_position(v));
    if (!h->folded_count) return 0;
    if (q->selection.reach.snapshot)
        return view_refuse_folded(v, "the growth of lost or kept blocks in that range", q->err);
    if (h->replacement && !v->session.sample_bytes) TRY(arena_new(&q->arena, h->unkept, v->sites.count, q->err));
    for (uint64_t from = 0; h->folded_moment < h->folded_count; from = h->moments[h->folded_moment++].position) {
        TRY(query_progress(q, "reading the history", h->folded_moment, h->folded_count));
        TRY(view_visit_history(v, from, h->moments[h->folded_moment].position, add_history_row, h, q->err));
    }
    return 0;
}

static int add_unkept_blocks(struct history *h)
{
    struct query *q = h->q;
    for (uint32_t own = 0; h->unkept && own < q->view->sites.count; own++) {
        struct unkept u = h->unkept[own];
        if (!u.count || u.count < -INT32_MAX || u.count > INT32_MAX || u.bytes == INT64_MIN || u.bytes / u.count <= 0)
            continue;
        uint32_t site;
        TRY(merge_site(h, own, &site));
        TRY(replacement_add_block(h->replacement, q->view, site, (uint64_t)(u.bytes / u.count), (int)u.count, q->err));
    }
    if (!h->replacement || !h->folded_count) return 0;
    return view_warn(
        q->view, q->err,
        "the live bytes are exact, but whether a stack only replaces older blocks is judged from mean sizes "
        "before the window");
}

static int gather(struct history *h)
{
    struct query *q = h->q;
    uint64_t end_id = h->moments[h->moment_count - 1].next_id;
    TRY(totals_hash_stacks(q, &h->stack_hashes));
    size_t site_count = q->view->sites.count;
    TRY(arena_new(&q->arena, h->merged_sites, site_count, q->err));
    TRY(arena_new(&q->arena, h->selected_sites, site_count, q->err));
    for (uint32_t site = 0; site < site_count; site++) h->selected_sites[site] = query_selects_site(q, site);
    TRY(change_sums_init(&h->sums, site_count, h->moment_count, q->err));
    TRY(add_folded_moments(h));
    TRY(unfreed_visit_survivors(q, 1, end_id, add_survivor, h));
    struct far_search search = {.first_id = 1,
                                .end_id = end_id,
                                .from_position = max_u64(h->moments[0].position, view_window_position(q->view)),
                                .to_position = q->view->blocks.end.position,
                                .wants = spans_a_moment};
    TRY(far_frees_visit(q->view, search, add_far_free, h, q->err));
    TRY(h->rc);
    TRY(near_lives_visit(q, h->moments + h->folded_count, h->moment_count - h->folded_count, add_near_life, h));
    return add_unkept_blocks(h);
}

int history_of_stacks(struct query *q, const struct moment *moments, size_t moment_count, struct changes *out,
                      struct replacement *replacement)
{
    if (!moment_count) return 0;
    struct history h = {.q = q, .moments = moments, .moment_count = moment_count, .replacement = replacement};
    int rc = gather(&h);
    map_free(&h.site_by_hash);
    if (rc == 0) rc = change_sums_take(&h.sums, out, q->err);
    change_sums_free(&h.sums);
    return rc;
}
