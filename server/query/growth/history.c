#include "server/query/growth/history.h"

#include "proto/base/numbers.h"
#include "proto/base/search.h"
#include "server/query/engine/totals.h"
#include "server/query/engine/unfreed.h"

enum { MAX_CHANGES = 1 << 23 };

struct history {
    struct query *q;
    const struct moment *moments;
    size_t moment_count;
    uint64_t *stack_hashes;
    struct map site_by_hash;  /* The site plus 1. */
    struct map change_by_key; /* The index plus 1. */
    struct changes *changes;
    struct replacement *replacement;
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

static int add_change(struct history *h, struct change change)
{
    struct heapwire_error *err = h->q->err;
    uint64_t key = (uint64_t)change.site << 32 | change.moment, number = map_get(&h->change_by_key, key);
    if (number) {
        h->changes->items[number - 1].bytes += change.bytes;
        h->changes->items[number - 1].variance += change.variance;
        h->changes->items[number - 1].lasting_variance += change.lasting_variance;
        return 0;
    }
    if (h->changes->count == MAX_CHANGES)
        return error_set(err, HEAPWIRE_ELIMIT,
                         "stacks change over %d times between these moments: choose fewer of either", MAX_CHANGES);
    TRY(array_push(h->changes, err, change));
    return map_put(&h->change_by_key, key, h->changes->count, err);
}

/* Bytes of an allocation that a free at this position takes. */
static int add_life(struct history *h, struct live_part part, uint64_t free_position)
{
    size_t first = moment_after_id(h, part.id), end = moment_after_position(h, free_position);
    if (first >= end) return 0;
    bool is_selected = query_selects_site(h->q, part.site) && query_selects_id(h->q, part.id);
    int gain = h->replacement ? (end == h->moment_count) - (first == 0) : 0;
    if (!is_selected && !gain) return 0;
    uint64_t hash = totals_site_hash(h->q->view, h->stack_hashes, part.site);
    uint64_t number = map_get(&h->site_by_hash, hash);
    if (!number) TRY(map_put(&h->site_by_hash, hash, number = part.site + 1, h->q->err));
    uint32_t site = (uint32_t)(number - 1);
    if (gain) TRY(replacement_add_block(h->replacement, h->q->view, site, part.bytes, gain, h->q->err));
    if (!is_selected) return 0;
    struct weight w = view_weigh(h->q->view, part.site, part.id, part.bytes);
    bool lasts = end == h->moment_count;
    TRY(add_change(h, (struct change){site, (uint32_t)first, w.bytes, w.bytes_variance, lasts * w.bytes_variance}));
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

/* A life within one block matters only if a moment lies in that block. */
static int add_near_frees(struct history *h)
{
    struct view *v = h->q->view;
    for (size_t i = 0, next_block = 0; i < h->moment_count; i++) {
        size_t block = blocks_find_position(&v->blocks, h->moments[i].position);
        if (block < next_block || block == v->blocks.count) continue;
        next_block = block + 1;
        TRY(query_progress(h->q, "reading events", i, h->moment_count));
        TRY(view_read_block(v, block, 0, h->q->err));
        for (struct record_span r = blocks_records(&v->blocks, block, h->moments[i].position, UINT64_MAX);
             r.next < r.end; r.next++) {
            struct live_part part;
            if (unfreed_near_part(v, block, r.next, &part))
                TRY(add_life(h, part, blocks_position_of(&v->blocks, block, r.next)));
        }
    }
    return 0;
}

static int gather(struct history *h)
{
    struct query *q = h->q;
    uint64_t end_id = h->moments[h->moment_count - 1].next_id;
    TRY(totals_hash_stacks(q, &h->stack_hashes));
    TRY(unfreed_visit_survivors(q, 1, end_id, add_survivor, h));
    struct far_search search = {1, end_id, h->moments[0].position, q->view->blocks.end.position, spans_a_moment};
    TRY(far_frees_visit(q->view, search, add_far_free, h, q->err));
    return h->rc < 0 ? h->rc : add_near_frees(h);
}

static int by_site_and_moment(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    return a->site != b->site ? compare_u64(a->site, b->site) : compare_u64(a->moment, b->moment);
}

int history_of_stacks(struct query *q, const struct moment *moments, size_t moment_count, struct changes *out,
                      struct replacement *replacement)
{
    struct history h = {
        .q = q, .moments = moments, .moment_count = moment_count, .changes = out, .replacement = replacement};
    int rc = moment_count ? gather(&h) : 0;
    map_free(&h.site_by_hash);
    map_free(&h.change_by_key);
    size_t kept_count = 0;
    for (size_t i = 0; i < out->count; i++)
        if (out->items[i].bytes || out->items[i].variance) out->items[kept_count++] = out->items[i];
    out->count = kept_count;
    if (kept_count) qsort(out->items, kept_count, sizeof *out->items, by_site_and_moment);
    return rc;
}
