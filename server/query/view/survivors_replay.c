#include "server/query/view/survivors_replay.h"

#include "proto/base/numbers.h"
#include "proto/base/search.h"

enum { STRETCH_BLOCKS = 64 };

struct remainder {
    uint64_t address, bytes;
    uint32_t site;
    bool is_live;
};

struct stretch {
    uint64_t first_id;
    struct remainder *remainders;
};

static void take_from(struct remainder *r, unsigned kind, uint64_t size_bytes)
{
    struct tally t = tally_record(kind | RECORD_FREE, weight_exact(size_bytes));
    r->bytes += t.live_bytes;
    if (t.live_count) r->is_live = false;
}

static void apply_free(struct stretch *w, uint64_t id, unsigned kind, uint64_t size_bytes)
{
    take_from(&w->remainders[id - w->first_id], kind, size_bytes);
}

static void apply_far_free(void *stretch, const struct far_free *far)
{
    apply_free(stretch, far->id, far->kind, far->bytes);
}

static int replay_stretch(struct view *v, struct stretch *w, size_t first, size_t end, struct heapwire_error *err)
{
    w->first_id = blocks_first_id(&v->blocks, first);
    for (size_t block = first; block < end; block++) {
        TRY(view_read_block(v, block, v->indexes.survivors->has_addresses ? BLOCK_WANT_REST : 0, err));
        for (struct record_span r = blocks_records(&v->blocks, block, 0, UINT64_MAX); r.next < r.end; r.next++) {
            if (!(r.next->kind & RECORD_FREE))
                w->remainders[r.next->id - w->first_id] =
                    (struct remainder){r.next->address, r.next->size_bytes, r.next->site, true};
            else if (!(r.next->kind & RECORD_FAR))
                apply_free(w, r.next->id, r.next->kind, r.next->size_bytes);
        }
    }
    uint64_t end_id = blocks_first_id(&v->blocks, end);
    TRY(far_frees_visit(
        v, (struct far_search){.first_id = w->first_id, .end_id = end_id, .to_position = v->blocks.end.position},
        apply_far_free, w, err));
    for (uint64_t id = w->first_id; id < end_id; id++) {
        const struct remainder *r = &w->remainders[id - w->first_id];
        if (r->is_live)
            TRY(survivors_append(v->indexes.survivors, (struct live_block){id, r->address, r->bytes, r->site}, err));
    }
    return 0;
}

/* The kept allocations of some folded blocks. Their ids lie far apart. */
struct kept_stretch {
    ARRAY(uint64_t) ids;
    struct remainder *remainders;
};

static void apply_kept_free(void *stretch, const struct far_free *far)
{
    struct kept_stretch *k = stretch;
    size_t at;
    SEARCH(at, k->ids.count, k->ids.items[at] < far->id);
    if (at < k->ids.count && k->ids.items[at] == far->id) take_from(&k->remainders[at], far->kind, far->bytes);
}

static int replay_kept(struct view *v, struct kept_stretch *k, size_t first, size_t end, struct heapwire_error *err)
{
    k->ids.count = 0;
    for (size_t block = first; block < end; block++) {
        TRY(view_read_kept(v, block, err));
        for (size_t i = 0; i < v->folded.rows.count; i++) {
            const struct record *r = &v->folded.rows.items[i].record;
            k->remainders[k->ids.count] = (struct remainder){r->address, r->size_bytes, r->site, true};
            TRY(array_push(&k->ids, err, r->id));
        }
    }
    struct far_search search = {.first_id = blocks_first_id(&v->blocks, first),
                                .end_id = blocks_first_id(&v->blocks, end),
                                .to_position = v->blocks.end.position,
                                .kept_suffice = true};
    TRY(far_frees_visit(v, search, apply_kept_free, k, err));
    for (size_t i = 0; i < k->ids.count; i++) {
        const struct remainder *r = &k->remainders[i];
        if (r->is_live)
            TRY(survivors_append(v->indexes.survivors,
                                 (struct live_block){k->ids.items[i], r->address, r->bytes, r->site}, err));
    }
    return 0;
}

int view_need_survivors(struct view *v, bool with_addresses, struct heapwire_error *err)
{
    if (v->indexes.survivors || v->facts.summarized) return 0;
    TRY(arena_new(&v->arena, v->indexes.survivors, 1, err));
    v->indexes.survivors->has_addresses = with_addresses;
    size_t most_ids = min_u64((uint64_t)STRETCH_BLOCKS * BLOCK_RECORDS, v->blocks.end.next_id);
    struct stretch w = {.remainders = calloc(most_ids, sizeof *w.remainders)};
    int rc = w.remainders ? 0 : error_no_memory(err);
    struct kept_stretch k = {.remainders = w.remainders};
    for (size_t first = 0; first < v->folded.block_count && rc == 0; first += STRETCH_BLOCKS)
        rc = replay_kept(v, &k, first, min_u64(first + STRETCH_BLOCKS, v->folded.block_count), err);
    free(k.ids.items);
    for (size_t first = v->folded.block_count; first < v->blocks.count && rc == 0; first += STRETCH_BLOCKS)
        rc = replay_stretch(v, &w, first, min_u64(first + STRETCH_BLOCKS, v->blocks.count), err);
    free(w.remainders);
    if (rc == 0) return 0;
    survivors_free(v->indexes.survivors);
    v->indexes.survivors = NULL;
    return rc;
}
