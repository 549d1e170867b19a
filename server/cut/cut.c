#include "server/cut/cut.h"

#include "proto/base/numbers.h"
#include "proto/estimate/estimate.h"
#include "proto/wire/end_cause.h"
#include "server/cut/internal.h"
#include "server/ingest/fold/fold.h"
#include "server/ingest/write/recorder.h"
#include "server/query/engine/totals.h"
#include "server/store/format.h"

static bool ends_early(const struct cut *c)
{
    return moment_is_before(c->to, c->q.view->blocks.end);
}

static int choose_range(struct cut *c, const Heapwire__Selection *given)
{
    struct query *q = &c->q;
    Heapwire__Selection range = HEAPWIRE__SELECTION__INIT;
    range.from_time = given->from_time;
    range.to_time = given->to_time;
    if (heapwire__selection__get_packed_size(given) != heapwire__selection__get_packed_size(&range))
        return error_set(q->err, HEAPWIRE_EINVALID, "a session can be cut only by time, with --from and --to");
    TRY(query_select(q, &range));
    const struct view *v = q->view;
    struct moment window = v->facts.window.start, from = q->selection.from;
    if (moment_is_before(v->blocks.end, from))
        return error_set(q->err, HEAPWIRE_EINVALID,
                         "the range starts after the session's end, so there is nothing to cut");
    c->to = moment_is_before(q->selection.to, v->blocks.end) ? q->selection.to : v->blocks.end;
    /* A range from the start takes what the session has. */
    c->from = from.position || from.time_ns ? from : window;
    if (c->from.position < window.position || c->to.position < window.position || c->to.time_ns + 1 < window.time_ns)
        return view_refuse_folded(v, "the single events of that range", q->err);
    return 0;
}

static int add_up_allocators(struct cut *c)
{
    struct query *q = &c->q;
    const struct view *v = q->view;
    c->allocators = (void *)arena_copy(&q->arena, v->allocators.items, v->allocators.count * sizeof *c->allocators);
    if (!c->allocators) return error_no_memory(q->err);
    if (!ends_early(c)) return 0;
    q->selection.from = (struct moment){.next_id = 1};
    q->selection.to = q->selection.horizon = c->to;
    struct totals *by_site;
    TRY(totals_of_allocations(q, &by_site));
    for (size_t id = 0; id < v->allocators.count; id++) c->allocators[id].totals = (struct totals){0};
    for (size_t site = 0; site < v->sites.count; site++) {
        uint32_t own = v->sites.items[site].allocator, whole = allocators_whole(&v->allocators, own);
        totals_add(&c->allocators[own].totals, by_site[site]);
        if (whole != own) totals_add(&c->allocators[whole].totals, by_site[site]);
    }
    return 0;
}

static int write_allocators(struct cut *c)
{
    const struct view *v = c->q.view;
    for (uint32_t id = 0; id < v->allocators.count; id++) {
        struct allocator a = c->allocators[id];
        /* The variance is known only at the source's own peak. This is the most that it can be. */
        if (view_interval(v, id) && a.peak.position != v->allocators.items[id].peak.position)
            a.peak_variance =
                min_u64(noise_bound_variance(view_interval(v, id), a.peak_bytes), a.totals.variance.bytes);
        if (!*a.name) a.name = NULL;
        TRY(recorder_put_allocator(c->store, &v->facts.sampling, id, &a, c->q.err));
    }
    return 0;
}

static int copy_tables(struct cut *c)
{
    static const struct {
        const char *name;
        enum statement rows;
    } tables[] = {
        {"session", STMT_COUNT},
        {"evidence", STMT_COUNT},
        {"hooked_allocators", STMT_COUNT},
        {"notes", STMT_COUNT},
        {"modules", STMT_COUNT},
        {"threads", STMT_COUNT},
        {"sampling", STMT_COUNT},
        {"tags", STMT_COUNT},
        {"window", STMT_COUNT},
        {"folded_counters", STMT_COUNT},
        {"folded_virtual_calls", STMT_COUNT},
        {"marks", STMT_CUT_MARKS},
        {"frames", STMT_CUT_FRAMES},
        {"gaps", STMT_CUT_GAPS},
        {"waits", STMT_CUT_WAITS},
        {"snapshots", STMT_CUT_SNAPSHOTS},
        {"failed_snapshots", STMT_CUT_FAILED_SNAPSHOTS},
        {"snapshot_totals", STMT_CUT_SNAPSHOT_TOTALS},
        {"snapshot_roots", STMT_CUT_SNAPSHOT_ROOTS},
        {"snapshot_regions", STMT_CUT_SNAPSHOT_REGIONS},
        {"failed_allocations", STMT_CUT_FAILED_ALLOCATIONS},
        {"process_memory", STMT_CUT_PROCESS_MEMORY},
        {"virtual_calls", STMT_CUT_VIRTUAL_CALLS},
    };
    /* A sample or a gap can lie past the last event. */
    uint64_t to_ns = ends_early(c) ? c->to.time_ns : INT64_MAX;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        bool has_table;
        TRY(query_progress(&c->q, "copying tables", i, COUNT_OF(tables)));
        TRY(format_has_table(c->source, tables[i].name, &has_table, c->q.err));
        if (has_table)
            TRY(store_copy_rows(
                c->source, tables[i].rows, c->store, tables[i].name, c->q.err,
                VALUES(value_number(c->to.position), value_number(to_ns), value_number(c->from.time_ns))));
        else if (strcmp(tables[i].name, "evidence") == 0)
            TRY(store_run(c->store, STMT_INSERT_EVIDENCE, c->q.err, VALUES(value_number(0))));
    }
    return store_run(c->store, STMT_UNSUMMARIZE, c->q.err, NO_VALUES);
}

static bool takes_chunk(const struct cut *c, enum list list, const struct chunk *chunk, uint64_t snapshot_count)
{
    switch (list) {
    case LIST_CHECKPOINTS: return chunk->position >= c->from.position && chunk->position <= c->to.position;
    case LIST_VERDICTS: return chunk->position <= snapshot_count;
    case LIST_REALLOCS: return chunk->high_id >= c->from.next_id && chunk->low_id < c->to.next_id;
    default: return true;
    }
}

static int copy_lists(struct cut *c)
{
    static const enum list lists[] = {LIST_CODES,   LIST_NODES,       LIST_SITES,       LIST_TEXTS,
                                      LIST_SYMBOLS, LIST_CHECKPOINTS, LIST_OLDER_FREES, LIST_KEPT_ALLOCATIONS,
                                      LIST_HISTORY, LIST_VERDICTS,    LIST_REALLOCS,    LIST_FUNCTION_STARTS,
                                      LIST_ENDED,   LIST_KEPT_FREES,  LIST_EXTENTS};
    struct heapwire_error *err = c->q.err;
    uint64_t snapshot_count;
    TRY(chunk_directory_check(c->source, err));
    TRY(store_select_number(c->store, STMT_COUNT_SNAPSHOTS, &snapshot_count, err, NO_VALUES));
    struct chunk_directory chunks = {0};
    int rc = 0;
    for (size_t i = 0; i < COUNT_OF(lists) && rc == 0; i++) {
        chunks.count = 0;
        rc = query_progress(&c->q, "copying lists", i, COUNT_OF(lists));
        if (rc == 0) rc = chunk_directory_load(&chunks, lists[i], c->source, err);
        for (struct chunk *chunk = chunks.items; chunk < array_end(&chunks) && rc == 0; chunk++) {
            if (!takes_chunk(c, lists[i], chunk, snapshot_count)) continue;
            rc = store_read_blob(c->source, STMT_SELECT_CHUNK_DATA, chunk->id, &c->codec.blob, err);
            chunk->id = 0;
            if (rc == 0) rc = chunk_put(chunk, lists[i], c->store, &c->codec, err);
        }
    }
    free(chunks.items);
    return rc;
}

static int fold_in_steps(struct cut *c, struct folder *f)
{
    const struct view *v = c->q.view;
    const struct window *w = folder_window(f);
    struct moment end = c->from;
    if (end.position) end.time_ns = max_u64(end.time_ns, c->last_folded_ns + 1);
    end.time_ns = max_u64(end.time_ns, w->start.time_ns);
    for (size_t block = v->folded.block_count; moment_is_before(w->start, end);) {
        struct block_info blocks[FOLD_MAX_BLOCKS];
        struct fold_step step = {blocks, 0, end, v->sites.items, v->sites.count, c->allocators, v->allocators.count};
        for (; step.block_count < FOLD_MAX_BLOCKS && blocks_start(&v->blocks, block) < end.position; block++)
            blocks[step.block_count++] = v->blocks.items[block].info;
        if (blocks_start(&v->blocks, block) < end.position)
            step.end = (struct moment){blocks_start(&v->blocks, block), blocks_first_id(&v->blocks, block),
                                       max_u64(v->blocks.items[block - 1].info.last_ns + 1, w->start.time_ns)};
        TRY(query_progress(&c->q, "folding", w->start.position, end.position));
        TRY(folder_fold(f, &step, c->q.err));
        TRY(folder_purge(f, c->q.err));
    }
    return folder_purge(f, c->q.err);
}

static int fold(struct cut *c)
{
    const struct view *v = c->q.view;
    struct window w = v->facts.window;
    w.keep = (struct keep){0};
    w.removed_chunk_count = 0;
    TRY(window_write(c->store, &w, c->q.err));
    struct folder *f;
    TRY(folder_open(c->source, c->store, v->facts.page_bytes, &f, c->q.err));
    int rc = fold_in_steps(c, f);
    folder_close(f);
    return rc;
}

static int end_early(struct cut *c)
{
    static const char detail[] = "its counts of events, waits and unmatched frees are those of the whole";
    uint64_t frame_count;
    TRY(store_select_number(c->source, STMT_COUNT_FRAMES_UP_TO, &frame_count, c->q.err,
                            VALUES(value_number(c->to.position), value_number(c->to.time_ns))));
    return store_run(c->store, STMT_END_CUT, c->q.err,
                     VALUES(value_text(end_cause_name(END_CUT)), value_text(detail), value_number(c->to.position),
                            value_number(max_u64(c->to.time_ns, c->last_ns + 1)), value_number(frame_count)));
}

static int write_file(struct cut *c, const Heapwire__Selection *given, const char *path)
{
    struct heapwire_error *err = c->q.err;
    TRY(choose_range(c, given));
    TRY(add_up_allocators(c));
    TRY(store_open(path, STORE_CREATE, &c->store, err));
    TRY(copy_tables(c));
    TRY(copy_lists(c));
    TRY(cut_write_blocks(c));
    TRY(write_allocators(c));
    TRY(fold(c));
    if (ends_early(c)) TRY(end_early(c));
    TRY(store_commit(c->store, false, err));
    /* Folding has left pages that nothing uses. */
    return store_run(c->store, STMT_REBUILD, err, NO_VALUES);
}

int cut_write(struct view *v, const Heapwire__Selection *given, const char *path, const struct query_sink *sink,
              struct heapwire_error *err)
{
    struct cut c = {.q = {.view = v, .sink = sink, .err = err}, .source = v->plain_tables ? v->plain_tables : v->store};
    int rc = write_file(&c, given, path);
    store_release(c.store);
    codec_free(&c.codec);
    query_free(&c.q);
    return rc;
}
