#include "server/query/view/facts.h"

#include "proto/base/numbers.h"
#include "proto/base/units.h"
#include "proto/wire/hook_spec.h"
#include "server/query/view/view.h"
#include "server/store/format.h"

static void read_exit_status(struct view *v, struct cursor *c, int exit_code_column, int signal_column)
{
    Heapwire__ExitStatus *status = &v->facts.exit_status;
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
    v->facts.end_detail = cursor_text(&c, column++, &v->arena);
    v->facts.began_late = cursor_number(&c, column++) != 0;
    read_exit_status(v, &c, column, column + 1);
    column += 2;
    uint64_t *counts[] = {&s->duration_ns,
                          &s->event_count,
                          &s->lost_event_count,
                          &s->unmatched_free_count,
                          &s->superseded_count,
                          &v->facts.custom_superseded_count,
                          &s->late_free_count,
                          &s->frame_count,
                          &s->wait_ns,
                          &s->unrecorded_child_count,
                          &s->failed_allocation_count,
                          &v->facts.record_count,
                          &v->facts.resolved_code_count,
                          &v->facts.block_count};
    for (size_t i = 0; i < COUNT_OF(counts); i++) *counts[i] = cursor_number(&c, column++);
    v->facts.summarized = cursor_number(&c, column) != 0;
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
        if (c.rc == 0) c.rc = array_push(&v->facts.gaps, err, gap);
    }
    return cursor_close(&c);
}

static int read_evidence(struct view *v, struct heapwire_error *err)
{
    bool has_table;
    TRY(format_has_table(v->store, "evidence", &has_table, err));
    if (!has_table) return 0;
    struct evidence *e = &v->facts.evidence;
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

static int read_hooked_mismatches(struct view *v, struct heapwire_error *err)
{
    bool has_table;
    TRY(format_has_table(v->store, "hooked_allocators", &has_table, err));
    if (!has_table) return 0;
    struct cursor c =
        store_query(v->store, STMT_SELECT_HOOKED_MISMATCHES, err, VALUES(value_number(HOOK_SPEC_MAX_COUNT)));
    while (cursor_next(&c)) {
        struct hooked_mismatches row = {cursor_number(&c, 0), cursor_number(&c, 1), cursor_number(&c, 2),
                                        cursor_number(&c, 3), cursor_number(&c, 4)};
        if (c.rc == 0) c.rc = array_push(&v->facts.hooked_mismatches, err, row);
    }
    return cursor_close(&c);
}

/* For a kind of note whose text is "heap" or "custom". */
static int read_kinds(struct view *v, const char *kind, bool *has_heap, bool *has_custom, struct heapwire_error *err)
{
    char **texts = NULL;
    size_t count = 0;
    TRY(read_notes(v, kind, &texts, &count, err));
    for (size_t i = 0; i < count; i++) {
        *has_heap |= strcmp(texts[i], "heap") == 0;
        *has_custom |= strcmp(texts[i], "custom") == 0;
    }
    return 0;
}

static int read_page_bytes(struct view *v, struct heapwire_error *err)
{
    enum { COMMON_PAGE_BYTES = 4096 };
    char **texts = NULL;
    size_t count = 0;
    TRY(read_notes(v, "page_bytes", &texts, &count, err));
    uint64_t size_bytes = COMMON_PAGE_BYTES;
    if (count && (!units_read_id(texts[0], &size_bytes) || !size_bytes || size_bytes & (size_bytes - 1)))
        return store_damaged(v->store, err, "its page size is no power of two");
    v->facts.has_page_bytes = count;
    v->facts.page_bytes = size_bytes;
    return 0;
}

static int read_window(struct view *v, struct heapwire_error *err)
{
    const struct window *w = &v->facts.window;
    TRY(window_read(v->store, &v->facts.window, NULL, err));
    v->facts.block_count = max_u64(v->facts.block_count, w->block_number);
    v->session.window_from_ns = w->start.time_ns;
    v->session.counter_step_ns = window_is_folded(w) ? w->counter_step_ns : 0;
    v->session.history_step_ns = window_is_folded(w) ? w->history_step_ns : 0;
    return 0;
}

int facts_read(struct view *v, struct heapwire_error *err)
{
    Heapwire__Session *s = &v->session;
    bool has_delivery;
    TRY(format_has_table(v->store, "delivery", &has_delivery, err));
    if (has_delivery) TRY(store_select_number(v->store, STMT_COUNT_OPENINGS, &v->facts.opening_count, err, NO_VALUES));
    TRY(read_session(v, err));
    TRY(store_size(v->store, &s->file_bytes, err));
    TRY(read_notes(v, "argument", &s->arguments, &s->n_arguments, err));
    char **names = NULL;
    size_t name_count = 0;
    TRY(read_notes(v, "started_as", &names, &name_count, err));
    if (name_count) s->started_as = names[0];
    TRY(read_notes(v, "label", &s->labels, &s->n_labels, err));
    TRY(read_gaps(v, err));
    TRY(read_kinds(v, "unseen_frees", &v->facts.may_lack_heap_frees, &v->facts.may_lack_custom_frees, err));
    TRY(read_kinds(v, "reallocs", &v->facts.has_heap_reallocs, &v->facts.has_custom_reallocs, err));
    TRY(read_page_bytes(v, err));
    TRY(sampling_read(v->store, &v->facts.sampling, err));
    s->sample_bytes = v->facts.sampling.interval_bytes;
    TRY(read_window(v, err));
    TRY(read_hooked_mismatches(v, err));
    return read_evidence(v, err);
}
