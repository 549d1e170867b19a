/* Opens a view, and reads the session's plain tables. */
#include "server/query/view/view.h"

#include <stdarg.h>

#include "proto/base/numbers.h"
#include "server/query/view/coverage.h"
#include "server/query/view/names.h"

static void read_exit_status(struct view *v, struct cursor *c, int exit_code_column, int signal_column)
{
    Heapwire__ExitStatus *status = &v->exit_status;
    heapwire__exit_status__init(status);
    if (!cursor_is_null(c, signal_column)) {
        status->how_case = HEAPWIRE__EXIT_STATUS__HOW_SIGNAL;
        status->signal = (uint32_t)cursor_number(c, signal_column);
    } else if (!cursor_is_null(c, exit_code_column)) {
        status->how_case = HEAPWIRE__EXIT_STATUS__HOW_EXIT_CODE;
        status->exit_code = (int64_t)cursor_number(c, exit_code_column);
    }
    if (status->how_case) v->session.exit_status = status;
}

static int read_session(struct view *v, struct heapwire_error *err)
{
    Heapwire__Session *s = &v->session;
    heapwire__session__init(s);
    s->path = (char *)store_path(v->store);
    struct cursor c = store_query(v->store, STMT_SELECT_SESSION, err, NO_VALUES);
    if (!cursor_next(&c)) {
        if (c.rc == 0) c.rc = store_damaged(v->store, err, "it has no session");
        return cursor_close(&c);
    }
    int column = 0;
    s->id = cursor_number(&c, column++);
    char **texts[] = {&s->name, &s->program, &s->program_path, &s->host, &s->os, &s->architecture};
    for (size_t i = 0; i < COUNT_OF(texts); i++) *texts[i] = cursor_text(&c, column++, &v->arena);
    s->process_id = cursor_number(&c, column++);
    s->run_id = cursor_text(&c, column++, &v->arena);
    s->started_unix_ns = cursor_number(&c, column++);
    s->kinds = (uint32_t)cursor_number(&c, column++);
    s->free_stacks = cursor_number(&c, column++) != 0;
    s->previous_session_id = cursor_number(&c, column++);
    s->live = cursor_is_null(&c, column);
    s->end_cause = cursor_text(&c, column++, &v->arena);
    v->end_detail = cursor_text(&c, column++, &v->arena);
    v->began_late = cursor_number(&c, column++) != 0;
    read_exit_status(v, &c, column, column + 1);
    column += 2;
    uint64_t *counts[] = {&s->duration_ns,
                          &s->event_count,
                          &s->lost_event_count,
                          &s->unmatched_free_count,
                          &s->superseded_count,
                          &v->custom_superseded_count,
                          &s->late_free_count,
                          &s->frame_count,
                          &s->wait_ns,
                          &s->unrecorded_child_count,
                          &s->failed_allocation_count,
                          &v->record_count,
                          &v->resolved_code_count};
    for (size_t i = 0; i < COUNT_OF(counts); i++) *counts[i] = cursor_number(&c, column++);
    v->summarized = cursor_number(&c, column) != 0;
    return cursor_close(&c);
}

static int read_notes(struct view *v, const char *kind, char ***out, size_t *out_count, struct heapwire_error *err)
{
    ARRAY(char *) notes = {0};
    struct cursor c = store_query(v->store, STMT_SELECT_NOTES, err, VALUES(value_text(kind)));
    while (cursor_next(&c)) {
        char *text = cursor_text(&c, 0, &v->arena);
        if (c.rc == 0) c.rc = array_push(&notes, err, text);
    }
    int rc = cursor_close(&c);
    if (rc == 0) rc = arena_new(&v->arena, *out, notes.count, err);
    for (size_t i = 0; i < notes.count && rc == 0; i++) (*out)[(*out_count)++] = notes.items[i];
    free(notes.items);
    return rc;
}

static int read_gaps(struct view *v, struct heapwire_error *err)
{
    struct cursor c = store_query(v->store, STMT_SELECT_GAPS, err, NO_VALUES);
    while (cursor_next(&c)) {
        Heapwire__Gap gap = HEAPWIRE__GAP__INIT;
        gap.from_ns = cursor_number(&c, 0);
        gap.to_ns = cursor_number(&c, 1);
        gap.event_count = cursor_number(&c, 2);
        gap.cause = cursor_text(&c, 3, &v->arena);
        if (c.rc == 0) c.rc = array_push(&v->gaps, err, gap);
    }
    return cursor_close(&c);
}

static int read_evidence(struct view *v, struct heapwire_error *err)
{
    uint64_t format;
    TRY(store_select_number(v->store, STMT_FORMAT_VERSION, &format, err, NO_VALUES));
    v->has_evidence = format >= 2;
    if (!v->has_evidence) return 0;
    struct evidence *e = &v->evidence;
    uint64_t *columns[] = {&e->unmatched_heap_free_count, &e->unmatched_heap_free_stack,
                           &e->superseded_heap_count,     &e->superseded_heap_stack,
                           &e->older_heap_bytes,          &e->ambiguous_free_count,
                           &e->private_growth_bytes,      &e->static_bytes,
                           &e->peak_resident_bytes,       &e->child_peak_resident_bytes,
                           &e->running_child_count,       &e->has_other_malloc};
    struct cursor c = store_query(v->store, STMT_SELECT_EVIDENCE, err, NO_VALUES);
    if (cursor_next(&c))
        for (size_t i = 0; i < COUNT_OF(columns); i++) *columns[i] = cursor_number(&c, (int)i);
    else if (c.rc == 0)
        c.rc = store_damaged(v->store, err, "its table `evidence` is empty");
    return cursor_close(&c);
}

static int read_basics(struct view *v, struct heapwire_error *err)
{
    Heapwire__Session *s = &v->session;
    TRY(read_session(v, err));
    TRY(store_size(v->store, &s->file_bytes, err));
    TRY(read_notes(v, "argument", &s->arguments, &s->n_arguments, err));
    char **names = NULL;
    size_t name_count = 0;
    TRY(read_notes(v, "started_as", &names, &name_count, err));
    if (name_count) s->started_as = names[0];
    TRY(read_notes(v, "label", &s->labels, &s->n_labels, err));
    TRY(read_gaps(v, err));
    return read_evidence(v, err);
}

int view_of_store(struct store *s, struct survivors *survivors, struct view **out, struct heapwire_error *err)
{
    struct view *v = calloc(1, sizeof *v);
    int rc = v ? 0 : error_no_memory(err);
    if (v) v->store = store_retain(s);
    if (v) v->rollback_count = store_rollback_count(s);
    if (rc == 0 && survivors) rc = arena_new(&v->arena, v->survivors, 1, err);
    if (rc == 0 && survivors) {
        *v->survivors = *survivors;
        *survivors = (struct survivors){0};
    }
    if (rc == 0) rc = read_basics(v, err);
    if (rc < 0) {
        if (survivors) survivors_free(survivors);
        view_close(v);
        return rc;
    }
    *out = v;
    return 0;
}

int view_open(const char *path, struct view **out, struct heapwire_error *err)
{
    struct store *s;
    TRY(store_open(path, STORE_READ, &s, err));
    struct view *v = NULL;
    int rc = view_of_store(s, NULL, &v, err);
    store_release(s);
    if (rc == 0) rc = coverage_assess(v, err);
    if (rc == 0)
        *out = v;
    else
        view_close(v);
    return rc;
}

int view_abandon(struct view *v, struct heapwire_error *err)
{
    if (!v->session.live) return 0;
    Heapwire__Gap gap = HEAPWIRE__GAP__INIT;
    gap.from_ns = gap.to_ns = v->session.duration_ns;
    gap.cause = v->session.end_cause = "collector_crashed";
    v->session.live = false;
    TRY(array_push(&v->gaps, err, gap));
    return coverage_assess(v, err);
}

const Heapwire__Session *view_summary(const struct view *v)
{
    return &v->session;
}

bool view_is_outdated(const struct view *v)
{
    return v->rollback_count != store_rollback_count(v->store);
}

int view_warn(struct view *v, struct heapwire_error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(&v->arena, format, arguments);
    va_end(arguments);
    if (!text) return error_no_memory(err);
    TRY(array_push(&v->warnings, err, text));
    v->session.warnings = v->warnings.items;
    v->session.n_warnings = v->warnings.count;
    return 0;
}

int view_warn_of_rows(struct view *v, struct cursor c, size_t max_count, size_t *count)
{
    for (*count = 0; cursor_next(&c); ++*count) {
        if (*count >= max_count) continue;
        const char *text = cursor_text(&c, 0, &v->arena);
        if (c.rc == 0) c.rc = view_warn(v, c.err, "%s", text);
    }
    return cursor_close(&c);
}

int view_warn_of_symbols(struct view *v, struct heapwire_error *err)
{
    enum { MAX_WARNINGS = 3 };
    size_t count;
    TRY(view_warn_of_rows(v, store_query(v->store, STMT_SELECT_MODULE_PROBLEMS, err, NO_VALUES), MAX_WARNINGS, &count));
    if (count <= MAX_WARNINGS) return 0;
    return view_warn(v, err, "%zu more %s no symbols: see `heapwire info`", count - MAX_WARNINGS,
                     count - MAX_WARNINGS == 1 ? "module has" : "modules have");
}

static int read_allocator(struct view *v, struct cursor *c)
{
    size_t id = v->allocators.count;
    uint64_t kind = cursor_number(c, 2);
    bool fits = id < ALLOCATOR_FIXED_COUNT ? kind == id : kind >= ALLOCATOR_FIXED_COUNT && kind < ALLOCATOR_KINDS;
    if (cursor_number(c, 0) != id || !fits || id == MAX_ALLOCATORS)
        return store_damaged(v->store, c->err, "its allocators make no sense");
    struct allocator a = allocator_make((enum allocator_kind)kind, cursor_number(c, 3));
    a.name = cursor_text(c, 1, &v->arena);
    a.totals = (struct totals){cursor_number(c, 4), cursor_number(c, 5), cursor_number(c, 6), cursor_number(c, 7)};
    a.peak_bytes = cursor_number(c, 8);
    a.peak = (struct cut){cursor_number(c, 10), cursor_number(c, 11), cursor_number(c, 9)};
    return c->rc < 0 ? c->rc : array_push(&v->allocators, c->err, a);
}

struct allocator_rank {
    uint64_t group, key;
    uint32_t id;
};

static int compare_ranks(const void *left, const void *right)
{
    const struct allocator_rank *a = left, *b = right;
    return a->group != b->group ? compare_u64(a->group, b->group) : compare_u64(a->key, b->key);
}

int view_need_allocators(struct view *v, struct heapwire_error *err)
{
    if (v->allocator_order) return 0;
    struct cursor c = store_query(v->store, STMT_SELECT_ALLOCATORS, err, NO_VALUES);
    while (cursor_next(&c)) c.rc = read_allocator(v, &c);
    TRY(cursor_close(&c));
    /* A session that died at once has no rows yet. */
    while (v->allocators.count < ALLOCATOR_FIXED_COUNT) {
        struct allocator a = allocator_make((enum allocator_kind)v->allocators.count, 0);
        a.name = "";
        TRY(array_push(&v->allocators, err, a));
    }

    struct allocator_rank *ranks;
    TRY(arena_new(&v->arena, ranks, v->allocators.count, err));
    for (uint32_t id = 0; id < v->allocators.count; id++) {
        const struct allocator *a = &v->allocators.items[id];
        ranks[id] = (struct allocator_rank){a->kind == ALLOCATOR_HEAP_HANDLE ? 1 : 2 * a->kind, a->key, id};
    }
    qsort(ranks, v->allocators.count, sizeof *ranks, compare_ranks);
    TRY(arena_new(&v->arena, v->allocator_order, v->allocators.count, err));
    for (size_t i = 0; i < v->allocators.count; i++) v->allocator_order[i] = ranks[i].id;
    return 0;
}

uint64_t view_largest_peak_bytes(const struct view *v)
{
    uint64_t largest_bytes = 0;
    for (size_t id = 0; id < v->allocators.count; id++)
        if (id != ALLOCATOR_RESERVED && id != ALLOCATOR_MAPPED)
            largest_bytes = max_u64(largest_bytes, v->allocators.items[id].peak_bytes);
    return largest_bytes;
}

int view_need_threads(struct view *v, struct heapwire_error *err)
{
    if (v->has_threads) return 0;
    v->has_threads = true;
    struct cursor c = store_query(v->store, STMT_SELECT_THREADS, err, NO_VALUES);
    while (cursor_next(&c)) {
        Heapwire__Thread thread = HEAPWIRE__THREAD__INIT;
        thread.id = (uint32_t)cursor_number(&c, 0);
        thread.os_id = cursor_number(&c, 1);
        thread.name = cursor_text(&c, 2, &v->arena);
        if (c.rc == 0) c.rc = array_push(&v->threads, err, thread);
        if (c.rc == 0) c.rc = map_put(&v->thread_by_id, thread.id, v->threads.count, err);
    }
    return cursor_close(&c);
}

char *view_thread_name(const struct view *v, uint32_t thread)
{
    uint64_t number = map_get(&v->thread_by_id, thread);
    return number ? v->threads.items[number - 1].name : "";
}

void view_close(struct view *v)
{
    if (!v) return;
    free(v->gaps.items);
    free(v->warnings.items);
    free(v->caveats.items);
    free(v->allocators.items);
    free(v->blocks.items);
    free(v->summaries.items);
    free(v->sites.items);
    free(v->far_frees.items);
    free(v->checkpoints.items);
    free(v->stored_survivors.items);
    if (v->survivors) survivors_free(v->survivors);
    names_free(v->names);
    free(v->tags.items);
    free(v->threads.items);
    map_free(&v->thread_by_id);
    block_reader_free(&v->reader);
    chunk_reader_free(&v->chunk_reader);
    arena_free(&v->arena);
    store_release(v->snapshot);
    store_release(v->store);
    free(v);
}
