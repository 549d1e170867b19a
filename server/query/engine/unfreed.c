#include "server/query/engine/unfreed.h"

#include "server/query/view/survivors_replay.h"

struct visitor {
    uint64_t first_id, end_id;
    live_part_fn *visit;
    void *context;
};

static void visit_part(const struct visitor *to, struct live_part part)
{
    if (part.id >= to->first_id && part.id < to->end_id) to->visit(to->context, &part);
}

static void visit_survivors_in_memory(const struct survivors *s, const struct visitor *to)
{
    for (size_t group = to->first_id >> SURVIVOR_GROUP_SHIFT; group < s->group_ends.count; group++) {
        uint64_t base_id = (uint64_t)group << SURVIVOR_GROUP_SHIFT;
        if (base_id >= to->end_id) return;
        for (size_t i = survivors_group_start(s, group); i < s->group_ends.items[group]; i++) {
            const struct survivor *one = &s->all.items[i];
            visit_part(to, (struct live_part){base_id + one->id_in_group, one->bytes, one->site, true});
        }
    }
}

static int visit_stored_survivors(struct view *v, const struct visitor *to, struct heapwire_error *err)
{
    for (size_t i = 0; i < v->indexes.stored_survivors.count; i++) {
        const struct chunk *chunk = &v->indexes.stored_survivors.items[i];
        if (chunk->high_id < to->first_id || chunk->low_id >= to->end_id) continue;
        TRY(chunk_read(&v->indexes.reader, chunk, LIST_SURVIVORS, v->store, err));
        const uint64_t *const *columns = v->indexes.reader.columns;
        for (size_t row = 0; row < chunk->row_count; row++) {
            uint64_t site = columns[SURVIVOR_SITE][row];
            if (site >= v->sites.count) return store_damaged(v->store, err, "a survivor has an unknown site");
            visit_part(
                to, (struct live_part){columns[SURVIVOR_ID][row], columns[SURVIVOR_BYTES][row], (uint32_t)site, true});
        }
    }
    return 0;
}

/* What a free takes was live until then. */
static bool part_taken(uint64_t id, uint32_t site, unsigned kind, uint64_t size_bytes, struct live_part *out)
{
    struct tally t = tally_record(kind | RECORD_FREE, weight_exact(size_bytes));
    *out = (struct live_part){id, size_bytes, site, t.live_count != 0};
    return t.live_count || t.live_bytes;
}

bool unfreed_far_part(const struct far_free *far, struct live_part *out)
{
    return part_taken(far->id, far->site, far->kind, far->bytes, out);
}

/* If a record of the block just read takes bytes from an allocation of that same block, gives those bytes. */
static bool near_part(const struct view *v, size_t block, const struct record *r, struct live_part *out)
{
    return (r->kind & (RECORD_FREE | RECORD_FAR)) == RECORD_FREE &&
           part_taken(r->id, blocks_allocation(&v->blocks, block, r->id)->site, r->kind, r->size_bytes, out);
}

static void visit_far_free(void *visitor, const struct far_free *far)
{
    struct live_part part;
    if (unfreed_far_part(far, &part)) visit_part(visitor, part);
}

/* Only the horizon's own block can have an allocation before the horizon and, not as a far free, its free after. */
static int visit_near_frees(struct query *q, const struct visitor *to)
{
    struct view *v = q->view;
    uint64_t horizon = q->selection.horizon.position;
    size_t block = blocks_find_position(&v->blocks, horizon);
    uint64_t first_id = blocks_first_id(&v->blocks, block);
    if (horizon == v->blocks.end.position || block < v->folded.block_count || first_id >= to->end_id) return 0;
    TRY(view_read_block(v, block, 0, q->err));
    for (struct record_span r = blocks_records(&v->blocks, block, horizon, UINT64_MAX); r.next < r.end; r.next++) {
        struct live_part part;
        if (near_part(v, block, r.next, &part)) visit_part(to, part);
    }
    return 0;
}

int unfreed_visit_survivors(struct query *q, uint64_t first_id, uint64_t end_id, live_part_fn *visit, void *context)
{
    struct view *v = q->view;
    struct visitor to = {first_id, end_id, visit, context};
    if (first_id >= end_id) return 0;
    TRY(view_need_survivors(v, false, q->err));
    if (!v->indexes.survivors) return visit_stored_survivors(v, &to, q->err);
    visit_survivors_in_memory(v->indexes.survivors, &to);
    return 0;
}

bool unfreed_is_known(const struct query *q)
{
    const struct view *v = q->view;
    uint64_t horizon = q->selection.horizon.position;
    bool is_known = horizon >= view_window_position(v);
    for (size_t i = 0; i < v->snapshots.count && !is_known; i++)
        is_known = v->snapshots.items[i].at.position == horizon;
    return is_known;
}

int unfreed_visit(struct query *q, uint64_t first_id, uint64_t end_id, live_part_fn *visit, void *context)
{
    struct view *v = q->view;
    struct visitor to = {first_id, end_id, visit, context};
    if (first_id >= end_id) return 0;
    if (!unfreed_is_known(q)) return view_refuse_folded(v, "the single blocks that were live at that moment", q->err);
    TRY(unfreed_visit_survivors(q, first_id, end_id, visit, context));
    struct far_search search = {first_id, end_id, q->selection.horizon.position, v->blocks.end.position, NULL,
                                true,     false};
    TRY(far_frees_visit(v, search, visit_far_free, &to, q->err));
    return visit_near_frees(q, &to);
}
