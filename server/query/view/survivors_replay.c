#include "server/query/view/survivors_replay.h"

#include "proto/base/numbers.h"

enum { WINDOW_BLOCKS = 64 };

struct remainder {
    uint64_t address, bytes;
    uint32_t site;
    bool is_live;
};

struct window {
    uint64_t first_id;
    struct remainder *remainders;
};

static void apply_free(struct window *w, uint64_t id, unsigned kind, uint64_t size_bytes)
{
    struct tally t = tally_record(kind | RECORD_FREE, weight_exact(size_bytes));
    struct remainder *r = &w->remainders[id - w->first_id];
    r->bytes += t.live_bytes;
    if (t.live_count) r->is_live = false;
}

static void apply_far_free(void *window, const struct far_free *far)
{
    apply_free(window, far->id, far->kind, far->bytes);
}

static int replay_window(struct view *v, struct window *w, size_t first, size_t end, struct heapwire_error *err)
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
    TRY(far_frees_visit(v, (struct far_search){w->first_id, end_id, 0, v->blocks.end.position, NULL}, apply_far_free, w,
                        err));
    for (uint64_t id = w->first_id; id < end_id; id++) {
        const struct remainder *r = &w->remainders[id - w->first_id];
        if (r->is_live)
            TRY(survivors_append(v->indexes.survivors, (struct live_block){id, r->address, r->bytes, r->site}, err));
    }
    return 0;
}

int view_need_survivors(struct view *v, bool with_addresses, struct heapwire_error *err)
{
    if (v->indexes.survivors || v->facts.summarized) return 0;
    TRY(arena_new(&v->arena, v->indexes.survivors, 1, err));
    v->indexes.survivors->has_addresses = with_addresses;
    size_t most_ids = min_u64((uint64_t)WINDOW_BLOCKS * BLOCK_RECORDS, v->blocks.end.next_id);
    struct window w = {.remainders = calloc(most_ids, sizeof *w.remainders)};
    int rc = w.remainders ? 0 : error_no_memory(err);
    for (size_t first = 0; first < v->blocks.count && rc == 0; first += WINDOW_BLOCKS)
        rc = replay_window(v, &w, first, min_u64(first + WINDOW_BLOCKS, v->blocks.count), err);
    free(w.remainders);
    if (rc == 0) return 0;
    survivors_free(v->indexes.survivors);
    v->indexes.survivors = NULL;
    return rc;
}
