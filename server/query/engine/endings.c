#include "server/query/engine/endings.h"

#include "proto/base/numbers.h"
#include "proto/base/search.h"

/* The positions at which a free passes. */
static uint64_t end_position(const struct selection *s)
{
    return min_u64(s->freed_to.position, s->horizon.position);
}

static uint64_t elapsed(uint64_t from_ns, uint64_t to_ns)
{
    return to_ns - min_u64(from_ns, to_ns);
}

static bool may_last_long_enough(void *endings, const struct chunk *chunk)
{
    const struct endings *e = endings;
    const struct blocks *b = &e->q->view->blocks;
    size_t made = blocks_find_id(b, max_u64(chunk->low_id, blocks_first_id(b, e->span.first)));
    size_t freed = min_u64(blocks_find_position(b, chunk->position), b->count - 1);
    return elapsed(b->items[made].info.first_ns, b->items[freed].info.last_ns) >= e->q->selection.lifetime_ns.min;
}

static void note_far_free(void *endings, const struct far_free *far)
{
    struct endings *e = endings;
    const struct blocks *b = &e->q->view->blocks;
    if (far->kind & RECORD_LEAVES || e->rc < 0) return;
    e->last_block = blocks_find_id_near(b, e->span, e->last_block, far->id);
    const struct block_info *info = &b->items[e->last_block].info;
    struct block_endings *own = &e->blocks[e->last_block - e->span.first];
    struct bounds wanted = e->q->selection.lifetime_ns;
    struct bounds possible = {elapsed(info->last_ns, far->time_ns), elapsed(info->first_ns, far->time_ns)};
    if (bounds_cover(wanted, possible)) {
        block_bits_set(&own->far, far->id - info->first_id);
        own->has_far = true;
    } else if (bounds_meet(wanted, possible)) {
        struct doubt doubt = {far->time_ns, (uint32_t)own->last_doubt, (uint32_t)(far->id - info->first_id)};
        e->rc = array_push(&e->doubts, e->q->err, doubt);
        own->last_doubt = e->doubts.count;
    }
}

int endings_gather(struct endings *e, struct query *q, struct block_span span)
{
    const struct blocks *b = &q->view->blocks;
    const struct selection *s = &q->selection;
    *e = (struct endings){q, span, calloc(span.end - span.first, sizeof *e->blocks), .last_block = span.first};
    if (!e->blocks) return error_no_memory(q->err);
    uint64_t latest_ns = add_capped(b->items[span.end - 1].info.last_ns, s->lifetime_ns.max);
    size_t too_late;
    SEARCH(too_late, b->count, b->items[too_late].info.first_ns <= latest_ns);
    struct far_search search = {.first_id = blocks_first_id(b, span.first),
                                .end_id = blocks_first_id(b, span.end),
                                .from_position = s->freed_from.position,
                                .to_position = min_u64(end_position(s), blocks_start(b, too_late)),
                                .wants = may_last_long_enough,
                                .needs_times = s->by_lifetime};
    TRY(far_frees_visit(q->view, search, note_far_free, e, q->err));
    return e->rc;
}

void endings_free(struct endings *e)
{
    free(e->blocks);
    free(e->doubts.items);
}

static bool may_pass_within(const struct query *q, size_t block)
{
    const struct blocks *b = &q->view->blocks;
    const struct selection *s = &q->selection;
    return blocks_start(b, block) < end_position(s) && blocks_start(b, block + 1) > s->freed_from.position &&
           bounds_meet(b->bounds[block].lifetime_ns, s->lifetime_ns);
}

bool endings_may_pass(const struct endings *e, size_t block)
{
    const struct block_endings *own = &e->blocks[block - e->span.first];
    return own->has_far || own->last_doubt || may_pass_within(e->q, block);
}

static int find_within(struct query *q, size_t block, struct block_bits *out)
{
    struct view *v = q->view;
    const struct selection *s = &q->selection;
    bool needs_times = !bounds_cover(s->lifetime_ns, v->blocks.bounds[block].lifetime_ns);
    TRY(view_read_parts(v, block, PART_TARGETS | (needs_times ? PART_TIMES : 0), q->err));
    const struct block_table *t = v->blocks.reader.table;
    const uint64_t start = blocks_start(&v->blocks, block), first_id = t->info.first_id;
    const uint64_t least_ns = s->lifetime_ns.min, range_ns = s->lifetime_ns.max - least_ns;
    size_t first, end;
    SEARCH(first, block_free_count(&t->info), start + t->free_records[first] < s->freed_from.position);
    SEARCH(end, block_free_count(&t->info), start + t->free_records[end] < end_position(s));

    uint8_t passes[BLOCK_RECORDS];
    memset(passes, 0, t->info.allocation_count);
    const uint8_t *kinds = t->kinds;
    for (size_t i = first; i < end; i++) {
        size_t record = t->free_records[i], made = t->targets[i] - first_id;
        if (kinds[record] & (RECORD_FAR | RECORD_LEAVES)) continue;
        passes[made] = !needs_times || t->times[record] - t->times[t->allocation_records[made]] - least_ns <= range_ns;
    }
    block_bits_pack(out, passes, t->info.allocation_count);
    return 0;
}

int endings_find(const struct endings *e, size_t block, struct block_bits *out)
{
    struct query *q = e->q;
    const struct block_endings *own = &e->blocks[block - e->span.first];
    memset(out, 0, sizeof *out);
    if (may_pass_within(q, block)) TRY(find_within(q, block, out));
    for (size_t word = 0; own->has_far && word < BLOCK_WORDS; word++) out->words[word] |= own->far.words[word];
    if (own->last_doubt) TRY(view_read_parts(q->view, block, PART_ORDER | PART_TIMES, q->err));
    const struct block_table *t = q->view->blocks.reader.table;
    for (size_t number = own->last_doubt; number; number = e->doubts.items[number - 1].earlier) {
        const struct doubt *d = &e->doubts.items[number - 1];
        if (bounds_hold(q->selection.lifetime_ns, d->freed_ns - t->times[t->allocation_records[d->allocation]]))
            block_bits_set(out, d->allocation);
    }
    return 0;
}

struct kept_endings {
    const struct query *q;
    struct block_bits *out;
};

static void note_free_of_kept(void *kept_endings, const struct far_free *far)
{
    const struct kept_endings *k = kept_endings;
    const struct folded *f = &k->q->view->folded;
    size_t row = folded_find_row(f, far->id);
    if (row < f->rows.count && !(far->kind & RECORD_LEAVES) &&
        bounds_hold(k->q->selection.lifetime_ns, far->time_ns - f->rows.items[row].record.time_ns))
        block_bits_set(k->out, row);
}

int endings_find_kept(struct query *q, size_t block, struct block_bits *out)
{
    const struct selection *s = &q->selection;
    struct far_search search = {.first_id = blocks_first_id(&q->view->blocks, block),
                                .end_id = blocks_first_id(&q->view->blocks, block + 1),
                                .from_position = s->freed_from.position,
                                .to_position = end_position(s),
                                .kept_suffice = true,
                                .needs_times = s->by_lifetime};
    memset(out, 0, sizeof *out);
    return far_frees_visit(q->view, search, note_free_of_kept, &(struct kept_endings){q, out}, q->err);
}
