#include "tools/cli/output/session.h"

#include <stdlib.h>
#include <string.h>

#include "tools/analysis/base/format.h"
#include "tools/analysis/session/program.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/estimate.h"
#include "tools/cli/output/failures.h"
#include "tools/cli/output/snapshot.h"
#include "tools/cli/write/table.h"

static void emit_ending(struct json_writer *w, const Heapwire__Session *s)
{
    const Heapwire__ExitStatus *status = s->exit_status;
    emit_known_string(w, "end_cause", s->end_cause);
    if (status && status->how_case == HEAPWIRE__EXIT_STATUS__HOW_EXIT_CODE)
        emit_signed(w, "exit_code", status->exit_code);
    else
        emit_null(w, "exit_code");
    emit_known_number(w, "signal",
                      status && status->how_case == HEAPWIRE__EXIT_STATUS__HOW_SIGNAL ? status->signal : 0);
}

void session_emit_capture(struct json_writer *w, uint32_t kinds)
{
    emit_array(w, "capture");
    for (uint32_t bit = 1; bit <= HEAPWIRE__CAPTURE_KIND__CAPTURE_CUSTOM; bit *= 2)
        if (kinds & bit) emit_string(w, NULL, format_kinds(bit).text);
    emit_array_end(w);
}

static void emit_timeline(struct json_writer *w, const Heapwire__Session *s)
{
    emit_array(w, "gaps");
    for (size_t i = 0; i < s->n_gaps; i++) {
        emit_object(w, NULL);
        emit_number(w, "from_ns", s->gaps[i]->from_ns);
        emit_number(w, "to_ns", s->gaps[i]->to_ns);
        emit_known_number(w, "event_count", s->gaps[i]->event_count);
        emit_string(w, "cause", s->gaps[i]->cause);
        emit_object_end(w);
    }
    emit_array_end(w);
    emit_array(w, "marks");
    for (size_t i = 0; i < s->n_marks; i++) {
        emit_object(w, NULL);
        emit_string(w, "name", s->marks[i]->name);
        emit_number(w, "time_ns", s->marks[i]->time_ns);
        emit_object_end(w);
    }
    emit_array_end(w);
}

static void emit_snapshots(struct json_writer *w, const char *key, Heapwire__Snapshot *const *snapshots, size_t count)
{
    emit_array(w, key);
    for (size_t i = 0; i < count; i++) snapshot_emit(w, NULL, snapshots[i]);
    emit_array_end(w);
}

static void emit_parts(struct json_writer *w, const Heapwire__Session *s)
{
    emit_array(w, "allocators");
    for (size_t i = 0; i < s->n_allocators; i++) {
        const Heapwire__AllocatorSummary *a = s->allocators[i];
        emit_object(w, NULL);
        emit_string(w, "allocator", a->allocator);
        emit_string(w, "name", a->name);
        emit_number(w, "allocation_count", a->allocation_count);
        emit_number(w, "allocated_bytes", a->allocated_bytes);
        emit_number(w, "unfreed_count", a->unfreed_count);
        emit_number(w, "unfreed_bytes", a->unfreed_bytes);
        emit_number(w, "peak_bytes", a->peak_bytes);
        emit_number(w, "peak_ns", a->peak_ns);
        estimate_emit_error(w, "allocation_count_error", a->allocation_count_error);
        estimate_emit_error(w, "allocated_bytes_error", a->allocated_bytes_error);
        estimate_emit_error(w, "unfreed_count_error", a->unfreed_count_error);
        estimate_emit_error(w, "unfreed_bytes_error", a->unfreed_bytes_error);
        estimate_emit_error(w, "peak_bytes_error", a->peak_bytes_error);
        emit_object_end(w);
    }
    emit_array_end(w);
    emit_array(w, "threads");
    for (size_t i = 0; i < s->n_threads; i++) {
        emit_object(w, NULL);
        emit_number(w, "id", s->threads[i]->id);
        emit_known_number(w, "os_id", s->threads[i]->os_id);
        emit_known_string(w, "name", s->threads[i]->name);
        emit_object_end(w);
    }
    emit_array_end(w);
    emit_array(w, "modules");
    for (size_t i = 0; i < s->n_modules; i++) {
        emit_object(w, NULL);
        emit_string(w, "path", s->modules[i]->path);
        emit_known_string(w, "build_id", s->modules[i]->build_id);
        emit_known_string(w, "symbols", s->modules[i]->symbols);
        emit_known_string(w, "problem", s->modules[i]->problem);
        emit_object_end(w);
    }
    emit_array_end(w);
}

void session_emit(struct json_writer *w, const Heapwire__Session *s, const Heapwire__Response *description)
{
    emit_object(w, NULL);
    emit_number(w, "id", s->id);
    emit_string(w, "name", s->name);
    emit_string(w, "program", s->program);
    emit_known_string(w, "started_as", s->started_as);
    emit_string(w, "path", s->path);
    emit_bool(w, "live", s->live);
    emit_bool(w, "complete", s->complete);
    emit_strings(w, "caveats", s->caveats, s->n_caveats);
    emit_known_number(w, "window_from_ns", s->window_from_ns);
    emit_strings(w, "warnings", s->warnings, s->n_warnings);
    emit_bool(w, "unfreed_uncertain", s->unfreed_uncertain);
    emit_known_string(w, "problem", s->problem);
    emit_number(w, "duration_ns", s->duration_ns);
    emit_number(w, "event_count", s->event_count);
    emit_number(w, "lost_event_count", s->lost_event_count);
    emit_number(w, "unmatched_free_count", s->unmatched_free_count);
    emit_number(w, "superseded_count", s->superseded_count);
    emit_number(w, "late_free_count", s->late_free_count);
    emit_number(w, "failed_allocation_count", s->failed_allocation_count);
    emit_ending(w, s);
    emit_known_number(w, "started_unix_ns", s->started_unix_ns);
    session_emit_capture(w, s->kinds);
    emit_known_number(w, "sample_bytes", s->sample_bytes);
    emit_bool(w, "free_stacks", s->free_stacks);
    emit_known_string(w, "program_path", s->program_path);
    emit_strings(w, "arguments", s->arguments, s->n_arguments);
    emit_known_string(w, "host", s->host);
    emit_known_string(w, "os", s->os);
    emit_known_string(w, "architecture", s->architecture);
    emit_known_number(w, "process_id", s->process_id);
    emit_known_string(w, "run_id", s->run_id);
    emit_strings(w, "labels", s->labels, s->n_labels);
    emit_known_number(w, "previous_session_id", s->previous_session_id);
    emit_number(w, "frame_count", s->frame_count);
    emit_number(w, "wait_ns", s->wait_ns);
    emit_number(w, "unrecorded_child_count", s->unrecorded_child_count);
    emit_number(w, "file_bytes", s->file_bytes);
    if (description) {
        emit_timeline(w, s);
        emit_snapshots(w, "snapshots", s->snapshots, s->n_snapshots);
        emit_snapshots(w, "failed_snapshots", s->failed_snapshots, s->n_failed_snapshots);
        failures_emit(w, description);
        emit_parts(w, s);
    }
    emit_object_end(w);
}

const char *session_state(const Heapwire__Session *s, enum style *style)
{
    *style = s->live ? STYLE_GOOD : s->complete ? STYLE_PLAIN : STYLE_WARNING;
    if (*s->problem) return "unreadable";
    return s->live ? "live" : s->complete ? "complete" : "incomplete";
}

/* Whether the name is PROGRAM or NAME/PROGRAM. */
static bool name_tells_program(const Heapwire__Session *s)
{
    const char *slash = strrchr(s->name, '/');
    return strcmp(slash ? slash + 1 : s->name, program_name(s)) == 0;
}

void session_print_line(const struct terminal *t, const Heapwire__Session *s, bool with_program)
{
    char *whole = with_program && !name_tells_program(s) ? memory_format("%s, %s", s->name, program_name(s))
                                                         : memory_copy(s->name);
    char *name = terminal_fit(t, whole, terminal_room(t, 56, 20));
    free(whole);
    terminal_print(t, STYLE_BOLD, "Session %s (%s)", format_id(s->id).text, name);
    terminal_print(t, STYLE_PLAIN, ": %s in %s, ", format_counted(s->event_count, "event").text,
                   format_duration(s->duration_ns).text);
    if (s->sample_bytes) terminal_write(t, STYLE_PLAIN, "sampled, ");
    enum style style;
    const char *state = session_state(s, &style);
    terminal_line(t, style, "%s", state);
    free(name);
}

void session_print_allocators(const struct terminal *t, const Heapwire__Session *s, size_t indent)
{
    static const struct table_column columns[] = {
        {"ALLOCATOR", TABLE_SHRINKS, 0}, {"UNFREED", TABLE_RIGHT, 0},     ESTIMATE_ERROR_COLUMN(0),
        {"PEAK", TABLE_RIGHT, 1},        ESTIMATE_ERROR_COLUMN(1),        {"ALLOCATED", TABLE_RIGHT, 2},
        ESTIMATE_ERROR_COLUMN(4),        {"ALLOCATIONS", TABLE_RIGHT, 3}, {0},
    };
    struct table table = table_begin(t, columns, indent);
    for (size_t i = 0; i < s->n_allocators; i++) {
        const Heapwire__AllocatorSummary *a = s->allocators[i];
        table_take(&table, STYLE_PLAIN, format_allocator(a->allocator, a->name));
        estimate_add_size(&table, a->unfreed_bytes ? STYLE_UNFREED : STYLE_DIM, a->unfreed_bytes,
                          a->unfreed_bytes_error);
        estimate_add_size(&table, STYLE_PLAIN, a->peak_bytes, a->peak_bytes_error);
        estimate_add_size(&table, STYLE_PLAIN, a->allocated_bytes, a->allocated_bytes_error);
        estimate_add_count(&table, STYLE_PLAIN, a->allocation_count, a->allocation_count_error);
    }
    table_flush(&table);
}

void session_print_warnings(const struct terminal *t, const Heapwire__Session *s)
{
    for (size_t i = 0; i < s->n_warnings; i++) answer_print_warning(t, s->warnings[i]);
}

void session_report(const struct invocation *call, const Heapwire__Session *s, const char *verb)
{
    if (call->json) {
        session_emit(&(struct json_writer){.file = call->out.file}, s, call->description);
        return;
    }
    if (verb)
        terminal_line(&call->out, STYLE_PLAIN, "%s session %s (%s).", verb, format_id(s->id).text, s->name);
    else
        session_print_line(&call->out, s, false);
    session_print_warnings(&call->out, s);
}
