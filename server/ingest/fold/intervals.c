/* intervals.c: writes the table `folded_counters`. An interval ends at each anchor and each multiple of the step. */
#include "proto/base/numbers.h"
#include "server/ingest/fold/internal.h"

int intervals_load(struct folder *f)
{
    struct folded_counters rows = {0};
    int rc = window_read_counters(f->store, &f->window, f->step->allocator_count, &rows, f->err);
    for (const struct folded_counter *row = rows.items; row < array_end(&rows); row++) {
        f->intervals.by_allocator.items[row->allocator].end_bytes = row->end_bytes;
        f->last_ns = row->last_ns;
    }
    f->intervals.row_count = rows.count;
    free(rows.items);
    return rc;
}

static int save_open(struct folder *f, uint64_t last_ns)
{
    struct intervals *in = &f->intervals;
    for (; in->touched.count; in->row_count++) {
        uint32_t allocator = in->touched.items[--in->touched.count];
        struct folded_counter *row = &in->by_allocator.items[allocator];
        row->position = in->start.position;
        row->allocator = allocator;
        row->first_ns = in->start.time_ns;
        row->last_ns = last_ns;
        TRY(window_add_counter(f->store, row, f->err));
        row->next_id = 0;
    }
    return 0;
}

int intervals_close(struct folder *f)
{
    return save_open(f, f->last_ns);
}

static void add_to_open(struct intervals *in, const struct folded_counter *row)
{
    struct folded_counter *sum = &in->by_allocator.items[row->allocator];
    if (!sum->next_id) {
        *sum = (struct folded_counter){.next_id = in->start.next_id};
        in->touched.items[in->touched.count++] = (uint32_t)row->allocator;
    }
    sum->allocation_count += row->allocation_count;
    sum->free_count += row->free_count;
    sum->end_bytes = row->end_bytes;
    if (row->peak_bytes <= sum->peak_bytes) return;
    sum->peak_bytes = row->peak_bytes;
    sum->peak = row->peak;
}

static int rewrite(struct folder *f, const struct folded_counters *rows)
{
    struct intervals *in = &f->intervals;
    uint64_t step_ns = f->window.counter_step_ns;
    TRY(store_run(f->store, STMT_DELETE_FOLDED_COUNTERS, f->err, NO_VALUES));
    in->row_count = 0;
    for (size_t i = 0; i < rows->count; i++) {
        const struct folded_counter *row = &rows->items[i], *before = i ? row - 1 : NULL;
        if (!before || (row->position != before->position &&
                        (row->first_ns / step_ns != before->last_ns / step_ns || history_ends_at(f, row->position)))) {
            TRY(save_open(f, before ? before->last_ns : 0));
            in->start = (struct moment){row->position, row->next_id, row->first_ns};
        }
        add_to_open(in, row);
    }
    TRY(intervals_close(f));
    in->merged_row_count = in->row_count;
    in->merged_step_ns = step_ns;
    return 0;
}

int intervals_merge(struct folder *f)
{
    enum { LEAST_NEW_ROWS = 256 };
    struct intervals *in = &f->intervals;
    if (in->merged_step_ns == f->window.counter_step_ns &&
        in->row_count < in->merged_row_count + in->merged_row_count / 2 + LEAST_NEW_ROWS)
        return 0;
    struct folded_counters rows = {0};
    int rc = window_read_counters(f->store, &f->window, f->step->allocator_count, &rows, f->err);
    if (rc == 0) rc = rewrite(f, &rows);
    free(rows.items);
    return rc;
}
