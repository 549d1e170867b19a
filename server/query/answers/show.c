/* One allocation, and each call that freed some of it. */
#include <inttypes.h>

#include "proto/base/numbers.h"
#include "server/query/answers/answers.h"
#include "server/query/engine/rows.h"
#include "server/query/engine/unfreed.h"
#include "server/store/vm_call.h"

struct story {
    struct query *q;
    struct row row;
    uint64_t first_id; /* The row's id, or that of the reservation that its call made just before. */
    uint64_t reserved_address;
    bool *blocks; /* Those that may have its frees. */
    ARRAY(struct record) frees;
};

static void note_far_free(void *story, const struct far_free *far)
{
    struct story *s = story;
    s->blocks[blocks_find_position(&s->q->view->blocks, far->position)] = true;
}

static int find_allocation(struct story *s, uint64_t id)
{
    struct query *q = s->q;
    struct row *row = &s->row;
    TRY(rows_read_allocation(q, id, &row->record));
    s->first_id = id;
    row->unfreed_bytes = row->record.size_bytes;
    uint32_t allocator = q->view->sites.items[row->record.site].allocator;
    if (allocator != ALLOCATOR_VIRTUAL || !vm_call_unpack(row->record.detail).paired || id == 1) return 0;
    struct record reservation;
    TRY(rows_read_allocation(q, --s->first_id, &reservation));
    row->unfreed_reserved_bytes = reservation.size_bytes;
    s->reserved_address = reservation.address;
    return 0;
}

/* A late free stands in for the allocations that superseded its bytes: for the one range that it names, or else for the
 * newest ones, since older ones may have been too old to claim. */
static void drop_superseded(struct story *s, const struct record *late)
{
    struct record *frees = s->frees.items;
    size_t end = s->frees.count;
    for (size_t i = 0; i < s->frees.count; i++)
        if (frees[i].address == late->address && frees[i].size_bytes == late->size_bytes) end = i + 1;
    for (uint64_t left_bytes = late->size_bytes; left_bytes && end-- > 0;) {
        if (!(frees[end].kind & RECORD_SUPERSEDED) || frees[end].size_bytes > left_bytes) continue;
        left_bytes -= frees[end].size_bytes;
        memmove(&frees[end], &frees[end + 1], (--s->frees.count - end) * sizeof *frees);
    }
}

static bool is_same_call(const struct view *v, const struct record *a, const struct record *b)
{
    return a->time_ns == b->time_ns && a->thread == b->thread && a->detail == b->detail &&
           v->sites.items[a->site].stack == v->sites.items[b->site].stack;
}

static int add_free(struct story *s, struct record r)
{
    struct row *row = &s->row;
    bool is_own = r.id == row->record.id;
    if (!(r.kind & RECORD_PART)) r.address = is_own ? row->record.address : s->reserved_address;
    if (r.kind & RECORD_LATE)
        drop_superseded(s, &r);
    else
        *(is_own ? &row->unfreed_bytes : &row->unfreed_reserved_bytes) -= r.size_bytes;
    /* A call that takes both the pages and their address space is listed once. */
    const struct record *last = s->frees.count ? &s->frees.items[s->frees.count - 1] : NULL;
    if (!is_own && last && last->id != r.id && is_same_call(s->q->view, last, &r)) return 0;
    return array_push(&s->frees, s->q->err, r);
}

/* The frees of the reservation and those of the allocation are each in order, and are merged. */
static int add_kept_frees(struct story *s)
{
    const struct folded *f = &s->q->view->folded;
    TRY(view_need_kept_frees(s->q->view, s->q->err));
    const struct kept_record *rows = f->free_rows.items;
    size_t reserved = folded_find_frees(f, s->first_id), first_own = folded_find_frees(f, s->row.record.id);
    size_t own = first_own, end = folded_find_frees(f, s->row.record.id + 1);
    while (reserved < first_own || own < end) {
        bool is_own = reserved == first_own || (own < end && rows[own].position < rows[reserved].position);
        const struct kept_record *row = &rows[is_own ? own++ : reserved++];
        if (row->position < s->q->selection.horizon.position) TRY(add_free(s, row->record));
    }
    return 0;
}

static int find_frees(struct story *s)
{
    struct query *q = s->q;
    struct view *v = q->view;
    uint64_t id = s->row.record.id, horizon = q->selection.horizon.position;
    TRY(arena_new(&q->arena, s->blocks, v->blocks.count, q->err));
    s->blocks[blocks_find_id(&v->blocks, id)] = true;
    TRY(far_frees_visit(v, (struct far_search){s->first_id, id + 1, 0, horizon, NULL, true, false}, note_far_free, s,
                        q->err));
    if (s->first_id < v->facts.window.start.next_id) TRY(add_kept_frees(s));
    for (size_t block = v->folded.block_count; block < v->blocks.count; block++) {
        if (!s->blocks[block]) continue;
        TRY(query_progress(q, "reading events", block, v->blocks.count));
        TRY(view_read_block(v, block, BLOCK_WANT_ALL, q->err));
        for (struct record_span r = blocks_records(&v->blocks, block, 0, horizon); r.next < r.end; r.next++)
            if (r.next->kind & RECORD_FREE && r.next->id >= s->first_id && r.next->id <= id) TRY(add_free(s, *r.next));
    }
    if (v->sites.items[s->row.record.site].allocator == ALLOCATOR_RESERVED)
        s->row.unfreed_reserved_bytes = s->row.unfreed_bytes;
    return 0;
}

int answer_show(struct answer *a, const Heapwire__Request *request)
{
    const Heapwire__ShowQuery *options = request->show;
    struct query *q = a->q;
    uint64_t id = options->allocation_id, count = q->selection.horizon.next_id - 1;
    if (id == 0 || id > count)
        return error_set(q->err, HEAPWIRE_ENOTFOUND,
                         "there is no allocation %" PRIu64 ": the session has %" PRIu64 "%s, numbered from 1", id,
                         count, count + 1 < q->view->blocks.end.next_id ? " by then" : "");
    struct story s = {.q = q};
    int rc = find_allocation(&s, id);
    if (rc == 0) rc = find_frees(&s);
    if (rc == 0) rc = rows_send_allocation(a, &s.row, true);
    for (size_t i = 0; i < s.frees.count && rc == 0; i++) rc = rows_send_free(a, &s.frees.items[i]);
    free(s.frees.items);
    return rc;
}
