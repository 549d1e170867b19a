#include "server/store/window.h"

#include "proto/base/numbers.h"
#include "server/store/format.h"

int window_read(struct store *s, struct window *out, bool *has_row, struct heapwire_error *err)
{
    struct window *w = out;
    *w = (struct window){.start.next_id = 1, .counter_step_ns = 1, .history_step_ns = 1};
    if (has_row) *has_row = false;
    bool has_table;
    TRY(format_has_table(s, "window", &has_table, err));
    if (!has_table) return 0;
    uint64_t *columns[] = {&w->keep.duration_ns, &w->keep.size_bytes, &w->start.time_ns,       &w->start.position,
                           &w->start.next_id,    &w->block_number,    &w->mark_count,          &w->counter_step_ns,
                           &w->history_step_ns,  &w->least_rank,      &w->removed_chunk_count, &w->older_frees_ns,
                           &w->join_bytes};
    struct cursor c = store_query(s, STMT_SELECT_WINDOW, err, NO_VALUES);
    if (cursor_next(&c)) {
        for (size_t i = 0; i < COUNT_OF(columns); i++) *columns[i] = cursor_number(&c, (int)i);
        if (has_row) *has_row = true;
    }
    TRY(cursor_close(&c));
    bool fits = w->start.next_id - 1 <= w->start.position && w->start.position <= INT64_MAX &&
                w->block_number <= w->start.position && (w->start.time_ns || !w->start.position) &&
                w->start.time_ns <= INT64_MAX && w->counter_step_ns - 1 < INT64_MAX &&
                w->history_step_ns - 1 < INT64_MAX;
    return fits ? 0 : store_damaged(s, err, "its window makes no sense");
}

int window_write(struct store *s, const struct window *w, struct heapwire_error *err)
{
    return store_run(s, STMT_PUT_WINDOW, err,
                     VALUES(value_number(w->keep.duration_ns), value_number(w->keep.size_bytes),
                            value_number(w->start.time_ns), value_number(w->start.position),
                            value_number(w->start.next_id), value_number(w->block_number), value_number(w->mark_count),
                            value_number(w->counter_step_ns), value_number(w->history_step_ns),
                            value_number(w->least_rank), value_number(w->removed_chunk_count),
                            value_number(w->older_frees_ns), value_number(w->join_bytes)));
}

static bool follows(const struct folded_counter *row, const struct folded_counter *before)
{
    if (!before) return row->position == 0 && row->next_id == 1;
    if (row->position == before->position)
        return row->next_id == before->next_id && row->first_ns == before->first_ns && row->last_ns == before->last_ns;
    return row->position > before->position && row->next_id >= before->next_id && row->first_ns >= before->last_ns;
}

int window_read_counters(struct store *s, const struct window *w, size_t allocator_count, struct folded_counters *out,
                         struct heapwire_error *err)
{
    out->count = 0;
    if (!w->start.position) return 0;
    struct cursor c = store_query(s, STMT_SELECT_FOLDED_COUNTERS, err, NO_VALUES);
    while (cursor_next(&c)) {
        struct folded_counter row;
        uint64_t *columns[] = {&row.position,   &row.allocator,        &row.next_id,       &row.first_ns,
                               &row.last_ns,    &row.allocation_count, &row.free_count,    &row.end_bytes,
                               &row.peak_bytes, &row.peak.time_ns,     &row.peak.position, &row.peak.next_id};
        for (size_t i = 0; i < COUNT_OF(columns); i++) *columns[i] = cursor_number(&c, (int)i);
        bool fits = follows(&row, out->count ? &out->items[out->count - 1] : NULL) && row.allocator < allocator_count &&
                    row.position < w->start.position && row.next_id <= w->start.next_id &&
                    row.first_ns <= row.last_ns && row.last_ns < w->start.time_ns;
        c.rc = fits ? array_push(out, err, row) : store_damaged(s, err, "its folded counters are out of order");
    }
    TRY(cursor_close(&c));
    return out->count ? 0 : store_damaged(s, err, "its folded counters are missing");
}

int window_add_counter(struct store *s, const struct folded_counter *row, struct heapwire_error *err)
{
    return store_run(
        s, STMT_INSERT_FOLDED_COUNTER, err,
        VALUES(value_number(row->position), value_number(row->allocator), value_number(row->next_id),
               value_number(row->first_ns), value_number(row->last_ns), value_number(row->allocation_count),
               value_number(row->free_count), value_number(row->end_bytes), value_number(row->peak_bytes),
               value_number(row->peak.time_ns), value_number(row->peak.position), value_number(row->peak.next_id)));
}

int window_count_rows(struct store *s, uint64_t from_ns, uint64_t *out, struct heapwire_error *err)
{
    return store_select_number(s, STMT_COUNT_LATER_ROWS, out, err, VALUES(value_number(from_ns)));
}
