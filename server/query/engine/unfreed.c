#include "server/query/engine/unfreed.h"

int far_frees_visit(struct view *v, struct far_search search, far_free_fn *visit, void *context,
                    struct heapwire_error *err)
{
    if (search.first_id >= search.end_id || search.from_position >= search.to_position) return 0;
    for (size_t i = 0; i < v->far_frees.count; i++) {
        const struct chunk *chunk = &v->far_frees.items[i];
        if (chunk->position < search.from_position || chunk->high_id < search.first_id ||
            chunk->low_id >= search.end_id || (search.wants && !search.wants(context, chunk)))
            continue;
        TRY(chunk_read(&v->chunk_reader, chunk, LIST_FAR_FREES, v->store, err));
        const uint64_t *const *columns = v->chunk_reader.columns;
        for (size_t row = 0; row < chunk->row_count; row++) {
            uint64_t id = columns[FAR_ID][row], position = columns[FAR_POSITION][row];
            if (id < search.first_id || id >= search.end_id || position < search.from_position ||
                position >= search.to_position)
                continue;
            if (columns[FAR_SITE][row] >= v->sites.count)
                return store_damaged(v->store, err, "a free has an unknown site");
            visit(context, &(struct far_free){id, position, columns[FAR_TIME][row], columns[FAR_SIZE][row],
                                              (uint32_t)columns[FAR_SITE][row], (uint8_t)columns[FAR_KIND][row]});
        }
    }
    return 0;
}

struct visitor {
    uint64_t first_id, end_id;
    piece_fn *visit;
    void *context;
};

static void visit_piece(const struct visitor *to, struct piece piece)
{
    if (piece.id >= to->first_id && piece.id < to->end_id) to->visit(to->context, &piece);
}

static void visit_survivors_in_memory(const struct survivors *s, const struct visitor *to)
{
    for (size_t group = to->first_id >> SURVIVOR_GROUP_SHIFT; group < s->group_ends.count; group++) {
        uint64_t base_id = (uint64_t)group << SURVIVOR_GROUP_SHIFT;
        if (base_id >= to->end_id) return;
        for (size_t i = survivors_group_start(s, group); i < s->group_ends.items[group]; i++) {
            const struct survivor *one = &s->all.items[i];
            visit_piece(to, (struct piece){base_id + one->id_in_group, one->bytes, one->site, true});
        }
    }
}

static int visit_stored_survivors(struct view *v, const struct visitor *to, struct heapwire_error *err)
{
    for (size_t i = 0; i < v->stored_survivors.count; i++) {
        const struct chunk *chunk = &v->stored_survivors.items[i];
        if (chunk->high_id < to->first_id || chunk->low_id >= to->end_id) continue;
        TRY(chunk_read(&v->chunk_reader, chunk, LIST_SURVIVORS, v->store, err));
        const uint64_t *const *columns = v->chunk_reader.columns;
        for (size_t row = 0; row < chunk->row_count; row++) {
            uint64_t site = columns[SURVIVOR_SITE][row];
            if (site >= v->sites.count) return store_damaged(v->store, err, "a survivor has an unknown site");
            visit_piece(to,
                        (struct piece){columns[SURVIVOR_ID][row], columns[SURVIVOR_BYTES][row], (uint32_t)site, true});
        }
    }
    return 0;
}

static void visit_far_free(void *visitor, const struct far_free *far)
{
    if (!(far->kind & RECORD_LATE))
        visit_piece(visitor, (struct piece){far->id, far->bytes, far->site, !(far->kind & RECORD_LEAVES)});
}

bool unfreed_near_piece(const struct view *v, size_t block, const struct record *r, struct piece *out)
{
    if ((r->kind & (RECORD_FREE | RECORD_FAR | RECORD_LATE)) != RECORD_FREE) return false;
    uint32_t site = v->reader.records[v->reader.allocations[r->id - view_block_first_id(v, block)]].site;
    *out = (struct piece){r->id, r->size_bytes, site, !(r->kind & RECORD_LEAVES)};
    return true;
}

/* Only the horizon's own block can have an allocation before the horizon and, not as a far free, its free after. */
static int visit_near_frees(struct query *q, const struct visitor *to)
{
    struct view *v = q->view;
    uint64_t horizon = q->selection.horizon.position;
    size_t block = horizon >> BLOCK_SHIFT;
    uint64_t first_id = view_block_first_id(v, block);
    if (horizon == v->end.position || first_id >= to->end_id) return 0;
    TRY(view_read_block(v, block, 0, q->err));
    for (struct record_span r = records_between(v, block, horizon, UINT64_MAX); r.next < r.end; r.next++) {
        struct piece piece;
        if (unfreed_near_piece(v, block, r.next, &piece)) visit_piece(to, piece);
    }
    return 0;
}

int unfreed_visit_survivors(struct query *q, uint64_t first_id, uint64_t end_id, piece_fn *visit, void *context)
{
    struct view *v = q->view;
    struct visitor to = {first_id, end_id, visit, context};
    if (first_id >= end_id) return 0;
    TRY(view_need_survivors(v, q->err));
    if (!v->survivors) return visit_stored_survivors(v, &to, q->err);
    visit_survivors_in_memory(v->survivors, &to);
    return 0;
}

int unfreed_visit(struct query *q, uint64_t first_id, uint64_t end_id, piece_fn *visit, void *context)
{
    struct view *v = q->view;
    struct visitor to = {first_id, end_id, visit, context};
    if (first_id >= end_id) return 0;
    TRY(unfreed_visit_survivors(q, first_id, end_id, visit, context));
    struct far_search search = {first_id, end_id, q->selection.horizon.position, v->end.position, NULL};
    TRY(far_frees_visit(v, search, visit_far_free, &to, q->err));
    return visit_near_frees(q, &to);
}
