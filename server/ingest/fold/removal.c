/* removal.c: deletes what folding has replaced, in two stages.
 *
 * A view of a live session shares the writer's connection. It reads its directories at once and the rest later. So a
 * step takes only rows of directories away, and all else is deleted when the views from before the step have closed. */
#include "proto/base/numbers.h"
#include "server/ingest/fold/internal.h"

enum { MOST_FOLDED_GAPS = 1024, OLDER_FREES_CHUNK_BYTES = 64 << 10 };

/* A collector may have died between the two stages. */
int removal_open(struct folder *f)
{
    f->removals.newest = (struct removal){.window = f->window, .is_pending = window_is_folded(&f->window)};
    return window_is_folded(&f->window) ? store_run(f->store, STMT_DELETE_UNLISTED_CHUNK_DATA, f->err, NO_VALUES) : 0;
}

static int unlist_chunk(struct folder *f, enum list list, uint64_t id)
{
    f->window.removed_chunk_count++;
    return store_run(f->store, STMT_DELETE_CHUNK, f->err, VALUES(value_number(list), value_number(id)));
}

int removal_add_chunk(struct folder *f, enum list list, const struct chunk *chunk)
{
    struct removal *r = &f->removals.newest;
    uint64_t size_bytes;
    TRY(store_select_number(f->store, STMT_SELECT_CHUNK_BYTES, &size_bytes, f->err, VALUES(value_number(chunk->id))));
    r->size_bytes += size_bytes;
    TRY(array_push(&r->chunk_ids, f->err, chunk->id));
    return unlist_chunk(f, list, chunk->id);
}

static int add_earlier_chunks(struct folder *f, enum list list)
{
    struct chunk_directory chunks = {0};
    int rc = chunk_directory_select(&chunks, STMT_SELECT_EARLIER_CHUNKS, f->store, f->err,
                                    VALUES(value_number(list), value_number(f->window.start.position)));
    for (size_t i = 0; i < chunks.count && rc == 0; i++) {
        map_remove(&f->far_chunk_starts, chunks.items[i].id);
        rc = removal_add_chunk(f, list, &chunks.items[i]);
    }
    free(chunks.items);
    return rc;
}

/* Each older block is freed once, so this list grows without end only if some allocations get past the hooks. */
static int limit_older_frees(struct folder *f)
{
    struct chunk_directory chunks = {0};
    uint64_t *last_id = &f->removals.last_older_frees_id,
             most_count = folder_history_budget(f) / OLDER_FREES_CHUNK_BYTES;
    int rc = chunk_directory_load(&chunks, LIST_OLDER_FREES, f->store, f->err);
    for (size_t i = 0; i + most_count + 1 < chunks.count && rc == 0; i++) {
        const struct chunk *chunk = &chunks.items[i];
        if (chunk->id <= *last_id || !chunk->row_count) continue;
        rc = chunk_read(&f->reader, chunk, LIST_OLDER_FREES, f->store, f->err);
        if (rc < 0 || f->reader.columns[OLDER_TIME][chunk->row_count - 1] >= f->window.start.time_ns) break;
        f->window.older_frees_ns =
            max_u64(f->window.older_frees_ns, f->reader.columns[OLDER_TIME][chunk->row_count - 1] + 1);
        *last_id = chunk->id;
    }
    free(chunks.items);
    return rc;
}

/* A view reads the gaps as it opens, so they need not wait. */
static int merge_gaps(struct folder *f)
{
    struct value time_ns = value_number(f->window.start.time_ns);
    uint64_t count;
    TRY(store_select_number(f->store, STMT_COUNT_EARLIER_GAPS, &count, f->err, VALUES(time_ns)));
    if (count <= MOST_FOLDED_GAPS) return 0;
    TRY(store_run(f->store, STMT_WIDEN_EARLIER_GAPS, f->err, VALUES(time_ns)));
    return store_run(f->store, STMT_DELETE_EARLIER_GAPS, f->err, VALUES(time_ns));
}

int removal_add_folded(struct folder *f, const struct window *before)
{
    enum { BYTES_PER_ROW = 32 };
    struct removal *r = &f->removals.newest;
    uint64_t rows_before, rows_after;
    TRY(window_count_rows(f->store, before->start.time_ns, &rows_before, f->err));
    TRY(window_count_rows(f->store, f->window.start.time_ns, &rows_after, f->err));
    r->size_bytes += (rows_before - min_u64(rows_after, rows_before)) * BYTES_PER_ROW;
    TRY(store_run(f->store, STMT_DELETE_EARLIER_BLOCKS, f->err, VALUES(value_number(f->window.block_number))));
    if (f->window.start.position > before->start.position) {
        TRY(add_earlier_chunks(f, LIST_FAR_FREES));
        TRY(add_earlier_chunks(f, LIST_CHECKPOINTS));
    }
    TRY(limit_older_frees(f));
    TRY(merge_gaps(f));
    r->window = f->window;
    r->last_older_frees_id = f->removals.last_older_frees_id;
    r->is_pending = true;
    return 0;
}

/* For the lists whose directories a view reads late. The last chunk stays, since it may still be growing. */
static int delete_chunks(struct folder *f, enum list list, uint64_t end_allocation_id, uint64_t last_chunk_id)
{
    struct chunk_directory chunks = {0};
    int rc = chunk_directory_select(
        &chunks, STMT_SELECT_FINISHED_CHUNKS, f->store, f->err,
        VALUES(value_number(list), value_number(end_allocation_id), value_number(last_chunk_id)));
    for (size_t i = 0; i < chunks.count && rc == 0; i++) {
        rc = unlist_chunk(f, list, chunks.items[i].id);
        if (rc == 0) rc = store_run(f->store, STMT_DELETE_CHUNK_DATA, f->err, VALUES(value_number(chunks.items[i].id)));
    }
    free(chunks.items);
    return rc;
}

static int delete_rows(struct folder *f, const struct window *w)
{
    /* A game frame can begin in the window at the very time of the last record before it. */
    static const enum statement by_time[] = {STMT_DELETE_EARLIER_FRAMES, STMT_DELETE_EARLIER_WAITS,
                                             STMT_SUM_EARLIER_VIRTUAL_CALLS, STMT_DELETE_EARLIER_VIRTUAL_CALLS};
    for (size_t i = 0; i < COUNT_OF(by_time); i++)
        TRY(store_run(f->store, by_time[i], f->err, VALUES(value_number(w->start.time_ns - 1))));
    TRY(store_run(f->store, STMT_THIN_FAILED_ALLOCATIONS, f->err,
                  VALUES(value_number(w->start.position), value_number(FIRST_FAILURES_KEPT))));

    const struct window *purged = &f->removals.purged;
    uint64_t step_ns = w->counter_step_ns, from_ns = purged->counter_step_ns == step_ns ? purged->start.time_ns : 0;
    return store_run(f->store, STMT_THIN_PROCESS_MEMORY, f->err,
                     VALUES(value_number(from_ns - from_ns % step_ns),
                            value_number(w->start.time_ns - w->start.time_ns % step_ns), value_number(step_ns)));
}

static int purge(struct folder *f, struct removal *r)
{
    for (size_t i = 0; i < r->chunk_ids.count; i++)
        TRY(store_run(f->store, STMT_DELETE_CHUNK_DATA, f->err, VALUES(value_number(r->chunk_ids.items[i]))));
    TRY(store_run(f->store, STMT_DELETE_EARLIER_BLOCK_DATA, f->err, VALUES(value_number(r->window.block_number))));
    TRY(store_run(f->store, STMT_DELETE_EARLIER_BLOCK_BOUNDS, f->err, VALUES(value_number(r->window.block_number))));
    TRY(delete_chunks(f, LIST_REALLOCS, r->window.start.next_id, INT64_MAX));
    TRY(delete_chunks(f, LIST_OLDER_FREES, INT64_MAX, r->last_older_frees_id));
    TRY(delete_rows(f, &r->window));
    f->removals.purged = r->window;
    r->chunk_ids.count = r->size_bytes = 0;
    r->is_pending = false;
    return window_write(f->store, &f->window, f->err);
}

int folder_purge(struct folder *f, struct heapwire_error *err)
{
    struct removals *all = &f->removals;
    f->err = err;
    for (;;) {
        if (all->waiting.is_pending && store_has_older_holds(f->store)) return 0;
        if (all->waiting.is_pending) TRY(purge(f, &all->waiting));
        if (!all->newest.is_pending) return 0;
        struct removal empty = all->waiting;
        all->waiting = all->newest;
        all->newest = empty;
        store_age_holds(f->store);
    }
}

uint64_t folder_pending_bytes(const struct folder *f)
{
    return f->removals.waiting.size_bytes + f->removals.newest.size_bytes;
}
