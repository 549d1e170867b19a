#include "server/query/view/window.h"

#include <stdio.h>

#include "proto/base/numbers.h"
#include "proto/base/search.h"
#include "proto/base/units.h"
#include "server/query/view/view.h"

static int add_entry(struct view *v, uint64_t position, uint64_t first_id, struct heapwire_error *err)
{
    uint64_t last_ns = v->folded.counters.items[v->folded.counters.count - 1].last_ns;
    v->folded.block_count++;
    return array_push(&v->blocks, err,
                      (struct block_entry){.info = {.first_id = first_id, .last_ns = last_ns}, .start = position});
}

int folded_read_directories(struct view *v, struct heapwire_error *err)
{
    struct folded *f = &v->folded;
    struct moment start = v->facts.window.start;
    f->block_count = 0;
    if (!start.position) return 0;
    TRY(window_read_counters(v->store, &v->facts.window, v->allocators.count, &f->counters, err));
    TRY(folded_directory_load(&f->allocations, LIST_KEPT_ALLOCATIONS, v->store, err));
    TRY(folded_directory_load(&f->frees, LIST_KEPT_FREES, v->store, err));
    TRY(folded_directory_load(&f->ended, LIST_ENDED, v->store, err));
    TRY(folded_directory_load(&f->history, LIST_HISTORY, v->store, err));
    TRY(folded_directory_load(&f->extents, LIST_EXTENTS, v->store, err));
    if (!f->history.count || f->history.items[f->history.count - 1].position != start.position)
        return store_damaged(v->store, err, "its history does not reach its window");

    TRY(add_entry(v, 0, 1, err));
    for (size_t i = 0; i < f->allocations.count; i++) {
        const struct chunk *chunk = &f->allocations.items[i];
        if (chunk->position >= start.position || chunk->high_id >= start.next_id || chunk->low_id > chunk->high_id ||
            (i && (chunk->low_id <= chunk[-1].high_id || chunk->position == chunk[-1].position)))
            return store_damaged(v->store, err, "its kept allocations are out of order");
        if (i) TRY(add_entry(v, chunk->position, chunk->low_id, err));
    }
    v->blocks.end = (struct moment){start.position, start.next_id, v->blocks.items[0].info.last_ns};
    return 0;
}

void folded_free(struct folded *f)
{
    void *arrays[] = {f->counters.items, f->allocations.items, f->frees.items,     f->ended.items,
                      f->history.items,  f->extents.items,     f->free_rows.items, f->rows.items};
    for (size_t i = 0; i < COUNT_OF(arrays); i++) free(arrays[i]);
    map_free(&f->ended_ids);
}

int view_refuse_before(const struct view *v, const char *what, uint64_t time_ns, struct heapwire_error *err)
{
    char time[UNITS_TEXT_BYTES];
    return error_set(err, HEAPWIRE_ENOTFOUND,
                     "the session is folded, and lacks %s: the earliest time that this can be answered for is %s%s",
                     what, units_format_exact_time(time, time_ns),
                     time_ns == v->facts.window.start.time_ns ? " (as the value of --from or --at, that is `window`)"
                                                              : "");
}

int view_refuse_folded(const struct view *v, const char *what, struct heapwire_error *err)
{
    return view_refuse_before(v, what, v->facts.window.start.time_ns, err);
}

static int by_id_and_position(const void *left, const void *right)
{
    const struct kept_record *a = left, *b = right;
    return a->record.id != b->record.id ? compare_u64(a->record.id, b->record.id)
                                        : compare_u64(a->position, b->position);
}

static int read_ended(struct view *v, struct heapwire_error *err)
{
    struct folded *f = &v->folded;
    for (const struct chunk *chunk = f->ended.items; chunk < array_end(&f->ended); chunk++) {
        TRY(chunk_read(&v->indexes.reader, chunk, LIST_ENDED, v->store, err));
        for (size_t i = 0; i < chunk->row_count; i++)
            TRY(map_put(&f->ended_ids, v->indexes.reader.columns[0][i], 1, err));
    }
    return 0;
}

int view_need_kept_frees(struct view *v, struct heapwire_error *err)
{
    struct folded *f = &v->folded;
    if (f->has_frees) return 0;
    TRY(chunk_directory_check_rows(&f->frees, LIST_KEPT_FREES, v->store, err));
    TRY(chunk_directory_check_rows(&f->ended, LIST_ENDED, v->store, err));
    TRY(read_ended(v, err));
    f->free_rows.count = 0;
    for (const struct chunk *chunk = f->frees.items; chunk < array_end(&f->frees); chunk++)
        TRY(kept_records_read(&f->free_rows, chunk, LIST_KEPT_FREES, v->sites.count, &v->indexes.reader, v->store,
                              err));
    for (const struct kept_record *row = f->free_rows.items; row < array_end(&f->free_rows); row++) {
        if (row->position >= v->facts.window.start.position || row->record.id >= v->facts.window.start.next_id)
            return store_damaged(v->store, err, "a kept free lies in its window");
        /* With its last free, an allocation's story is whole. */
        if (!(row->record.kind & RECORD_LEAVES)) map_remove(&f->ended_ids, row->record.id);
    }
    if (f->free_rows.count)
        qsort(f->free_rows.items, f->free_rows.count, sizeof *f->free_rows.items, by_id_and_position);
    f->has_frees = true;
    return 0;
}

size_t folded_find_frees(const struct folded *f, uint64_t id)
{
    size_t at;
    SEARCH(at, f->free_rows.count, f->free_rows.items[at].record.id < id);
    return at;
}

int view_read_kept(struct view *v, size_t block, struct heapwire_error *err)
{
    struct folded *f = &v->folded;
    if (f->read_block_plus_1 == block + 1) return 0;
    f->read_block_plus_1 = f->rows.count = 0;
    TRY(view_need_kept_frees(v, err));
    if (block < f->allocations.count)
        TRY(kept_records_read(&f->rows, &f->allocations.items[block], LIST_KEPT_ALLOCATIONS, v->sites.count,
                              &v->indexes.reader, v->store, err));
    size_t count = 0;
    for (size_t i = 0; i < f->rows.count; i++)
        if (!map_get(&f->ended_ids, f->rows.items[i].record.id)) f->rows.items[count++] = f->rows.items[i];
    f->rows.count = count;
    f->read_block_plus_1 = block + 1;
    return 0;
}

size_t folded_find_row(const struct folded *f, uint64_t id)
{
    size_t at;
    SEARCH(at, f->rows.count, f->rows.items[at].record.id < id);
    return at < f->rows.count && f->rows.items[at].record.id == id ? at : f->rows.count;
}

int view_find_kept(struct view *v, uint64_t id, struct record *out, struct heapwire_error *err)
{
    TRY(view_read_kept(v, blocks_find_id(&v->blocks, id), err));
    size_t at = folded_find_row(&v->folded, id);
    if (at == v->folded.rows.count)
        return view_refuse_folded(v, "that allocation, which was freed before its window", err);
    *out = v->folded.rows.items[at].record;
    return 0;
}

struct record_list {
    ARRAY_FIELDS(struct record);
};

static int list_records(struct view *v, size_t block, struct record_list *out, struct heapwire_error *err)
{
    const struct folded *f = &v->folded;
    TRY(view_read_kept(v, block, err));
    out->count = 0;
    for (const struct kept_record *row = f->rows.items; row < array_end(&f->rows); row++) {
        TRY(array_push(out, err, row->record));
        for (size_t i = folded_find_frees(f, row->record.id);
             i < f->free_rows.count && f->free_rows.items[i].record.id == row->record.id; i++)
            TRY(array_push(out, err, f->free_rows.items[i].record));
    }
    return 0;
}

int view_visit_kept(struct view *v, kept_fn *visit, void *context, struct heapwire_error *err)
{
    struct record_list records = {0};
    int rc = chunk_directory_check_rows(&v->folded.allocations, LIST_KEPT_ALLOCATIONS, v->store, err);
    for (size_t block = 0; block < v->folded.block_count && rc == 0; block++) {
        rc = list_records(v, block, &records, err);
        if (rc == 0 && records.count) rc = visit(context, (struct record_span){records.items, array_end(&records)});
    }
    free(records.items);
    return rc;
}

/* How many chunks of the history end by the position. */
static size_t count_history(const struct folded *f, uint64_t position)
{
    size_t count;
    SEARCH(count, f->history.count, f->history.items[count].position <= position);
    return count;
}

bool view_has_history_at(const struct view *v, uint64_t position)
{
    size_t count = count_history(&v->folded, position);
    return position == (count ? v->folded.history.items[count - 1].position : 0);
}

int view_visit_history(struct view *v, uint64_t from, uint64_t to, history_row_fn *visit, void *context,
                       struct heapwire_error *err)
{
    if (!view_has_history_at(v, from) || !view_has_history_at(v, to)) {
        char what[256], step[UNITS_TEXT_BYTES];
        snprintf(what, sizeof what,
                 "the totals at that moment (before its window it has them at peaks, at snapshots, at %s and at "
                 "multiples of %s)",
                 v->facts.window.least_rank ? "some uses of each mark" : "marks",
                 units_format_exact_time(step, v->facts.window.history_step_ns));
        return view_refuse_folded(v, what, err);
    }
    for (size_t i = count_history(&v->folded, from), end = count_history(&v->folded, to); i < end; i++)
        TRY(history_rows_read(&v->folded.history.items[i], v->sites.count, &v->indexes.reader, v->store, visit, context,
                              err));
    return 0;
}
