/* blocks.c: gives a cut its records. The blocks at the ends of the range are coded anew, and the others copied. */
#include "proto/base/numbers.h"
#include "server/cut/internal.h"
#include "server/ingest/write/recorder.h"

/* One allocator, as far as the records have been followed. */
struct usage {
    uint64_t live_bytes;
    uint64_t summary[SUMMARY_FIELDS]; /* Of the block that is being coded. */
    bool is_in_block;
    bool needs_peak; /* The source's own comes after the cut. */
    uint64_t highest_bytes;
    size_t highest_block;
};

struct copier {
    struct cut *cut;
    struct usage *usages;
    bool *has_peak; /* By block. */
    struct block_writer writer;
    struct chunk_writer far_frees;
    struct bytes summary;
    int rc;
};

static int add_far_free(struct copier *c, const struct far_free *far)
{
    struct chunk *chunk = &c->far_frees.chunk;
    struct heapwire_error *err = c->cut->q.err;
    /* A chunk's rows are in order. */
    if (chunk->row_count == FAR_CHUNK_ROWS || far->position < chunk->position)
        TRY(chunk_writer_finish(&c->far_frees, LIST_FAR_FREES, c->cut->store, &c->cut->codec, err));
    uint64_t row[FAR_COLUMNS] = {far->id, far->position, far->time_ns, far->site, far->bytes, far->kind};
    return recorder_put_far_free(&c->far_frees, row, err);
}

static void copy_far_free(void *copier, const struct far_free *far)
{
    struct copier *c = copier;
    if (c->rc == 0) c->rc = add_far_free(c, far);
}

/* Sets the peaks that lie in the source's folded part, and finds the blocks that have the others. */
static void find_peak_blocks(struct copier *c)
{
    struct cut *cut = c->cut;
    const struct view *v = cut->q.view;
    for (size_t id = 0; id < v->allocators.count; id++) {
        struct allocator *a = &cut->allocators[id];
        c->usages[id].needs_peak = a->peak.position > cut->to.position;
        if (!c->usages[id].needs_peak) continue;
        a->peak_bytes = 0;
        a->peak = (struct moment){.next_id = 1};
    }
    for (const struct folded_counter *row = v->folded.counters.items; row < array_end(&v->folded.counters); row++) {
        struct usage *u = &c->usages[row->allocator];
        u->live_bytes = row->end_bytes;
        if (!u->needs_peak || row->peak_bytes <= u->highest_bytes) continue;
        cut->allocators[row->allocator].peak_bytes = u->highest_bytes = row->peak_bytes;
        cut->allocators[row->allocator].peak = row->peak;
    }
    for (size_t block = v->folded.block_count; block < blocks_find_position(&v->blocks, cut->to.position); block++) {
        uint64_t fields[SUMMARY_FIELDS];
        for (size_t at = v->blocks.items[block].summary_start; view_next_summary(v, block, &at, fields);) {
            struct usage *u = &c->usages[fields[SUMMARY_ALLOCATOR]];
            if (!u->needs_peak || fields[SUMMARY_PEAK_BYTES] <= u->highest_bytes) continue;
            u->highest_bytes = fields[SUMMARY_PEAK_BYTES];
            u->highest_block = block + 1;
        }
    }
    for (size_t id = 0; id < v->allocators.count; id++)
        if (c->usages[id].highest_block) c->has_peak[c->usages[id].highest_block - 1] = true;
}

static void count_under(struct copier *c, uint32_t id, struct tally t, struct moment after, bool is_coded)
{
    struct usage *u = &c->usages[id];
    struct allocator *a = &c->cut->allocators[id];
    u->live_bytes += t.live_bytes;
    if (t.allocation_count && u->needs_peak && u->live_bytes > a->peak_bytes) {
        a->peak_bytes = u->live_bytes;
        a->peak = after;
    }
    if (!is_coded) return;
    if (!u->is_in_block) memset(u->summary, 0, sizeof u->summary);
    u->is_in_block = true;
    u->summary[SUMMARY_ALLOCATOR] = id;
    u->summary[SUMMARY_ALLOCATIONS] += t.allocation_count;
    u->summary[SUMMARY_FREES] += t.free_count;
    u->summary[SUMMARY_END_BYTES] = u->live_bytes;
    if (!t.allocation_count || u->live_bytes <= u->summary[SUMMARY_PEAK_BYTES]) return;
    u->summary[SUMMARY_PEAK_BYTES] = u->live_bytes;
    u->summary[SUMMARY_PEAK_TIME] = after.time_ns - c->writer.first_ns;
}

static int code_record(struct copier *c, size_t block, const struct record *r)
{
    const struct blocks *blocks = &c->cut->q.view->blocks;
    struct origin o = {.time_ns = r->time_ns, .thread = r->thread};
    if (!(r->kind & RECORD_FREE)) {
        block_put_allocation(&c->writer, &o, r->site, r->address, r->size_bytes, r->detail);
        return 0;
    }
    unsigned kind = r->kind & (RECORD_PART | RECORD_LEAVES | RECORD_SUPERSEDED | RECORD_LATE);
    const struct record *made = r->kind & RECORD_FAR ? NULL : blocks_allocation(blocks, block, r->id);
    uint64_t address = made && !(kind & RECORD_PART) ? made->address : r->address;
    block_put_free(&c->writer, kind, &o, r->site, r->id, address, r->size_bytes, r->detail);
    /* The cut has come between it and its allocation. */
    if (!made || r->id >= c->writer.first_id) return 0;
    return add_far_free(c, &(struct far_free){r->id, blocks_position_of(blocks, block, r), r->time_ns, r->size_bytes,
                                              made->site, (uint8_t)kind});
}

static int put_block(struct copier *c, size_t block, struct block_info info, const struct block_bounds *bounds,
                     const uint8_t *summary, size_t summary_bytes)
{
    struct cut *cut = c->cut;
    TRY(recorder_put_bounds(cut->store, view_block_number(cut->q.view, block), bounds, cut->q.err));
    return recorder_put_block(cut->store, view_block_number(cut->q.view, block), info, &cut->codec.blob, summary,
                              summary_bytes, cut->q.err);
}

static int put_coded_block(struct copier *c, size_t block)
{
    struct query *q = &c->cut->q;
    TRY(array_reserve(&c->summary, q->view->allocators.count * SUMMARY_FIELDS * VARINT_MAX_BYTES, q->err));
    uint8_t *end = c->summary.items;
    for (struct usage *u = c->usages; u < c->usages + q->view->allocators.count; u++) {
        for (int field = 0; field < SUMMARY_FIELDS && u->is_in_block; field++) end = varint_put(end, u->summary[field]);
        u->is_in_block = false;
    }
    TRY(block_writer_pack(&c->writer, &c->cut->codec, q->err));
    return put_block(c, block, block_writer_info(&c->writer), &c->writer.bounds, c->summary.items,
                     (size_t)(end - c->summary.items));
}

/* Goes through the block's records up to the cut's end. With `codes`, those of the range make a new block. */
static int follow_records(struct copier *c, size_t block, bool codes)
{
    struct cut *cut = c->cut;
    struct view *v = cut->q.view;
    TRY(view_read_block(v, block, BLOCK_WANT_ALL, cut->q.err));
    struct moment at = {blocks_start(&v->blocks, block), blocks_first_id(&v->blocks, block), 0};
    c->writer.next_id = max_u64(at.next_id, cut->from.next_id);
    block_writer_start_next(&c->writer);
    for (struct record_span span = blocks_records(&v->blocks, block, 0, cut->to.position); span.next < span.end;
         span.next++) {
        const struct record *r = span.next;
        bool is_folded = at.position < cut->from.position, is_coded = codes && !is_folded;
        if (is_coded && !c->writer.record_count && at.next_id != c->writer.first_id)
            return store_damaged(v->store, cut->q.err, "a mark lies outside its events");
        if (is_coded) TRY(code_record(c, block, r));
        if (is_folded) cut->last_folded_ns = r->time_ns;
        cut->last_ns = r->time_ns;
        at = (struct moment){at.position + 1, at.next_id + !(r->kind & RECORD_FREE), r->time_ns};
        struct tally t = tally_record(r->kind, view_weigh(v, r->site, r->id, r->size_bytes));
        uint32_t own = v->sites.items[r->site].allocator, whole = allocators_whole(&v->allocators, own);
        count_under(c, own, t, at, is_coded);
        if (whole != own) count_under(c, whole, t, at, is_coded);
    }
    return c->writer.record_count ? put_coded_block(c, block) : 0;
}

static int copy_block(struct copier *c, size_t block)
{
    struct cut *cut = c->cut;
    const struct view *v = cut->q.view;
    const struct block_entry *entry = &v->blocks.items[block];
    uint64_t end = entry->start + entry->info.record_count;
    bool is_divided = end > cut->to.position || (entry->start < cut->from.position && cut->from.position < end);
    if (is_divided || c->has_peak[block]) TRY(follow_records(c, block, is_divided));
    if (is_divided) return 0;

    uint64_t fields[SUMMARY_FIELDS];
    for (size_t at = entry->summary_start; view_next_summary(v, block, &at, fields);)
        c->usages[fields[SUMMARY_ALLOCATOR]].live_bytes = fields[SUMMARY_END_BYTES];
    cut->last_ns = entry->info.last_ns;
    if (end <= cut->from.position) {
        cut->last_folded_ns = entry->info.last_ns;
        return 0;
    }
    TRY(query_progress(&cut->q, "copying events", entry->start - cut->from.position,
                       cut->to.position - cut->from.position));
    TRY(store_read_blob(cut->source, STMT_SELECT_BLOCK_DATA, view_block_number(v, block), &cut->codec.blob,
                        cut->q.err));
    return put_block(c, block, entry->info, &v->blocks.bounds[block], v->blocks.summaries.items + entry->summary_start,
                     entry->summary_end - entry->summary_start);
}

static int copy(struct copier *c)
{
    struct cut *cut = c->cut;
    struct query *q = &cut->q;
    struct view *v = q->view;
    TRY(arena_new(&q->arena, c->usages, v->allocators.count, q->err));
    TRY(arena_new(&q->arena, c->has_peak, v->blocks.count, q->err));
    TRY(block_writer_init(&c->writer, q->err));
    TRY(view_need_bounds(v, q->err));
    find_peak_blocks(c);
    if (v->folded.block_count) cut->last_ns = cut->last_folded_ns = v->blocks.items[0].info.last_ns;
    for (size_t block = v->folded.block_count; blocks_start(&v->blocks, block) < cut->to.position; block++)
        TRY(copy_block(c, block));
    struct far_search search = {.first_id = 1,
                                .end_id = cut->to.next_id,
                                .from_position = cut->from.position,
                                .to_position = cut->to.position,
                                .needs_times = true};
    TRY(far_frees_visit(v, search, copy_far_free, c, q->err));
    TRY(c->rc);
    return chunk_writer_finish(&c->far_frees, LIST_FAR_FREES, cut->store, &cut->codec, q->err);
}

int cut_write_blocks(struct cut *c)
{
    struct copier copier = {.cut = c};
    int rc = copy(&copier);
    block_writer_free(&copier.writer);
    chunk_writer_free(&copier.far_frees);
    free(copier.summary.items);
    return rc;
}
