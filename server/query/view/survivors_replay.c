/* Works out the survivors of a session whose collector did not get to store them. */
#include "proto/base/numbers.h"
#include "server/query/engine/unfreed.h"

enum { WINDOW_BLOCKS = 64 };

struct remainder {
    uint64_t bytes;
    uint32_t site;
    bool is_live;
};

struct window {
    uint64_t first_id;
    struct remainder *remainders;
};

static void apply_free(struct window *w, uint64_t id, unsigned kind, uint64_t size_bytes)
{
    if (kind & RECORD_LATE) return;
    struct remainder *r = &w->remainders[id - w->first_id];
    r->bytes -= size_bytes;
    if (!(kind & RECORD_LEAVES)) r->is_live = false;
}

static void apply_far_free(void *window, const struct far_free *far)
{
    apply_free(window, far->id, far->kind, far->bytes);
}

static int replay_window(struct view *v, struct window *w, size_t first, size_t end, struct heapwire_error *err)
{
    w->first_id = view_block_first_id(v, first);
    for (size_t block = first; block < end; block++) {
        TRY(view_read_block(v, block, 0, err));
        for (struct record_span r = records_between(v, block, 0, UINT64_MAX); r.next < r.end; r.next++) {
            if (!(r.next->kind & RECORD_FREE))
                w->remainders[r.next->id - w->first_id] = (struct remainder){r.next->size_bytes, r.next->site, true};
            else if (!(r.next->kind & RECORD_FAR))
                apply_free(w, r.next->id, r.next->kind, r.next->size_bytes);
        }
    }
    uint64_t end_id = view_block_first_id(v, end);
    TRY(far_frees_visit(v, (struct far_search){w->first_id, end_id, 0, v->end.position, NULL}, apply_far_free, w, err));
    for (uint64_t id = w->first_id; id < end_id; id++) {
        const struct remainder *r = &w->remainders[id - w->first_id];
        if (r->is_live) TRY(survivors_append(v->survivors, id, r->site, r->bytes, err));
    }
    return 0;
}

int view_need_survivors(struct view *v, struct heapwire_error *err)
{
    if (v->survivors || v->summarized) return 0;
    TRY(arena_new(&v->arena, v->survivors, 1, err));
    struct window w = {.remainders = calloc((size_t)WINDOW_BLOCKS * BLOCK_RECORDS, sizeof *w.remainders)};
    int rc = w.remainders ? 0 : error_no_memory(err);
    for (size_t first = 0; first < v->blocks.count && rc == 0; first += WINDOW_BLOCKS)
        rc = replay_window(v, &w, first, min_u64(first + WINDOW_BLOCKS, v->blocks.count), err);
    free(w.remainders);
    return rc;
}
