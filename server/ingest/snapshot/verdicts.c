/* Stores the verdicts in the order of their allocations' ids, and their totals. */
#include "server/ingest/snapshot/snapshot.h"
#include "server/store/verdict.h"

enum { CHUNK_ROWS = 16384, LOOKAHEAD = 8, BINS = 4096 };

struct verdict_totals {
    uint64_t counts[3], bytes[3]; /* By state. */
};

struct saver {
    struct open_snapshot *s;
    struct chunk_writer writer;
    struct verdict_totals *totals; /* By allocator. */
};

static inline uint64_t code_holder(const struct open_snapshot *s, uint64_t own_id, uint32_t holder)
{
    if (holder >= FOUND_ROOT) return holder_of_root(s->root_ids.items[holder - FOUND_ROOT]);
    return holder ? holder_of_block(own_id, heap_block_id(&s->inventory.blocks.items[holder - 1])) : 0;
}

static inline int add_row(struct saver *saver, uint64_t id, size_t index, struct heapwire_error *err)
{
    const struct open_snapshot *s = saver->s;
    const struct inventory *v = &s->inventory;
    const struct heap_block *block = &v->blocks.items[index];
    struct found_verdict found = s->findings.verdicts.items[index];
    bool is_lost = found.nearest == FOUND_LOST;
    enum verdict_state state = !is_lost ? VERDICT_KEPT : found.holder ? VERDICT_LOST_INDIRECTLY : VERDICT_LOST_DIRECTLY;
    uint64_t left = v->left_bytes.count ? map_get(&v->left_bytes, id) : 0,
             size_bytes = left ? left - 1 : heap_block_size(block);
    uint64_t holder = code_holder(s, id, found.holder), nearest = is_lost ? 0 : code_holder(s, id, found.nearest);

    bool is_in_pool = inventory_kind(v, s->recorder, block) == HEAPWIRE__SNAPSHOT_BLOCKS__KIND__KIND_POOL;
    struct verdict_totals *totals =
        &saver->totals[is_in_pool ? s->recorder->sites.items[block->site].allocator : ALLOCATOR_HEAP];
    totals->counts[state]++;
    totals->bytes[state] += size_bytes;

    struct chunk_writer *w = &saver->writer;
    if (!w->chunk.row_count) w->chunk.low_id = id;
    w->chunk.high_id = id;
    w->chunk.position = s->number;
    TRY(chunk_writer_add(w, LIST_VERDICTS,
                         (uint64_t[VERDICT_COLUMNS]){id, block->site, size_bytes, state, holder, nearest}, err));
    return w->chunk.row_count < CHUNK_ROWS
               ? 0
               : chunk_writer_finish(w, LIST_VERDICTS, s->recorder->store, &s->recorder->codec, err);
}

/* Of the blocks whose ids are in that range. */
static int save_slice(struct saver *saver, uint64_t first_id, uint64_t id_count, struct heapwire_error *err)
{
    struct open_snapshot *s = saver->s;
    const struct heap_block *blocks = s->inventory.blocks.items;
    const struct found_verdict *verdicts = s->findings.verdicts.items;
    struct keyed *order = s->order.items;
    size_t count = 0;
    for (size_t i = 0; i < s->inventory.blocks.count; i++) {
        order[count] = (struct keyed){heap_block_id(&blocks[i]), i};
        count += heap_block_id(&blocks[i]) - first_id < id_count;
    }
    radix_sort_keyed(order, count);
    for (size_t i = 0; i < count; i++) {
        if (i + (size_t)2 * LOOKAHEAD < count) {
            __builtin_prefetch(&blocks[order[i + (size_t)2 * LOOKAHEAD].value]);
            __builtin_prefetch(&verdicts[order[i + (size_t)2 * LOOKAHEAD].value]);
            uint32_t holder = verdicts[order[i + LOOKAHEAD].value].holder;
            if (holder && holder < FOUND_ROOT) __builtin_prefetch(&blocks[holder - 1]);
        }
        TRY(add_row(saver, order[i].key, order[i].value, err));
    }
    return 0;
}

/* It sorts a slice of the ids at a time, so that the room to sort in need not hold every block. */
static int save_rows(struct saver *saver, struct heapwire_error *err)
{
    struct open_snapshot *s = saver->s;
    unsigned shift = bits_highest(s->moment.next_id / BINS * 2 | 1);
    uint32_t counts[BINS] = {0};
    for (const struct heap_block *b = s->inventory.blocks.items; b < array_end(&s->inventory.blocks); b++)
        if (heap_block_id(b)) counts[(heap_block_id(b) - 1) >> shift]++;
    for (size_t first = 0, end; first < BINS; first = end) {
        size_t count = counts[first];
        for (end = first + 1; end < BINS && count + counts[end] < s->order.capacity; end++) count += counts[end];
        TRY(array_reserve(&s->order, count + 1, err));
        if (count) TRY(save_slice(saver, ((uint64_t)first << shift) + 1, (uint64_t)(end - first) << shift, err));
    }
    return chunk_writer_finish(&saver->writer, LIST_VERDICTS, s->recorder->store, &s->recorder->codec, err);
}

static int save_totals(const struct saver *saver, struct heapwire_error *err)
{
    struct open_snapshot *s = saver->s;
    for (size_t i = 0; i < s->inventory.is_judged.count; i++) {
        if (i == ALLOCATOR_HEAP ? !s->judges_heap : !s->inventory.is_judged.items[i]) continue;
        const uint64_t *counts = saver->totals[i].counts, *bytes = saver->totals[i].bytes;
        uint64_t lost_count = counts[VERDICT_LOST_DIRECTLY] + counts[VERDICT_LOST_INDIRECTLY];
        s->lost_count += lost_count;
        TRY(store_run(s->recorder->store, STMT_INSERT_SNAPSHOT_TOTALS, err,
                      VALUES(value_number(s->number), value_number(i), value_number(counts[VERDICT_KEPT]),
                             value_number(bytes[VERDICT_KEPT]), value_number(lost_count),
                             value_number(bytes[VERDICT_LOST_DIRECTLY] + bytes[VERDICT_LOST_INDIRECTLY]),
                             value_number(counts[VERDICT_LOST_DIRECTLY]), value_number(bytes[VERDICT_LOST_DIRECTLY]))));
    }
    return 0;
}

int snapshot_save_verdicts(struct open_snapshot *s, struct heapwire_error *err)
{
    struct saver saver = {.s = s, .totals = calloc(s->inventory.is_judged.count, sizeof *saver.totals)};
    int rc = saver.totals ? save_rows(&saver, err) : error_no_memory(err);
    if (rc == 0) rc = save_totals(&saver, err);
    chunk_writer_free(&saver.writer);
    free(saver.totals);
    return rc;
}
