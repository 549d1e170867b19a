#include "tools/cli/output/answer.h"

#include <stdlib.h>
#include <string.h>

#include "proto/wire/naming.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/session/query.h"
#include "tools/cli/output/estimate.h"

void answer_emit_totals(struct json_writer *w, const Heapwire__Totals *totals)
{
    totals = query_totals(totals);
    emit_number(w, "allocation_count", totals->allocation_count);
    emit_number(w, "allocated_bytes", totals->allocated_bytes);
    emit_number(w, "unfreed_count", totals->unfreed_count);
    emit_number(w, "unfreed_bytes", totals->unfreed_bytes);
    estimate_emit_error(w, "allocation_count_error", totals->allocation_count_error);
    estimate_emit_error(w, "allocated_bytes_error", totals->allocated_bytes_error);
    estimate_emit_error(w, "unfreed_count_error", totals->unfreed_count_error);
    estimate_emit_error(w, "unfreed_bytes_error", totals->unfreed_bytes_error);
}

void answer_emit_allocators(struct json_writer *w, Heapwire__AllocatorTotals *const *allocators, size_t count)
{
    emit_array(w, "allocators");
    for (size_t i = 0; i < count; i++) {
        emit_object(w, NULL);
        emit_string(w, "allocator", allocators[i]->allocator);
        emit_string(w, "name", allocators[i]->name);
        answer_emit_totals(w, allocators[i]->totals);
        emit_object_end(w);
    }
    emit_array_end(w);
}

void answer_emit_status(struct json_writer *w, const Heapwire__Status *status)
{
    emit_number(w, "session_id", status->session_id);
    emit_string(w, "session_name", status->session_name);
    emit_bool(w, "live", status->live);
    emit_bool(w, "complete", status->complete);
    emit_strings(w, "caveats", status->caveats, status->n_caveats);
    emit_known_number(w, "window_from_ns", status->window_from_ns);
    emit_strings(w, "warnings", status->warnings, status->n_warnings);
    emit_bool(w, "unfreed_uncertain", status->unfreed_uncertain);
    emit_known_number(w, "sample_bytes", status->sample_bytes);
    emit_number(w, "from_ns", status->from_ns);
    emit_number(w, "to_ns", status->to_ns);
    emit_number(w, "duration_ns", status->duration_ns);
    emit_bool(w, "truncated", status->truncated);
    emit_number(w, "blocks_decoded", status->blocks_decoded);
    emit_number(w, "block_count", status->block_count);
}

void answer_print_scope(const struct terminal *t, const Heapwire__Status *status)
{
    char *name = terminal_fit(t, status->session_name, terminal_room(t, 56, 20));
    terminal_print(t, STYLE_BOLD, "Session %s (%s)", format_id(status->session_id).text, name);
    free(name);
    if (status->from_ns > 0 || status->to_ns < status->duration_ns)
        terminal_print(t, STYLE_PLAIN, ", %s to %s of ", format_time(status->from_ns).text,
                       format_time(status->to_ns).text);
    else
        terminal_write(t, STYLE_PLAIN, ", all ");
    terminal_write(t, STYLE_PLAIN, format_duration(status->duration_ns).text);
    if (status->sample_bytes) terminal_write(t, STYLE_PLAIN, ", sampled");
    if (status->live && status->sample_bytes)
        terminal_write(t, STYLE_GOOD, ", live");
    else if (status->live)
        terminal_write(t, STYLE_GOOD, " so far, live");
    else if (!status->complete)
        terminal_write(t, STYLE_WARNING, ", incomplete");
    terminal_newline(t);
}

void answer_print_heading(const struct terminal *t, const Heapwire__Status *status)
{
    answer_print_scope(t, status);
    terminal_newline(t);
}

struct answer_words answer_unfreed_words(const struct invocation *call)
{
    if (call->selection && *call->selection->at_time) return (struct answer_words){"live", "Live", "LIVE", "LIVE #"};
    return (struct answer_words){"unfreed", "Unfreed", "UNFREED", "UNFREED #"};
}

void answer_print_warning(const struct terminal *t, const char *text)
{
    static const char label[] = "warning: ";
    terminal_write(t, STYLE_WARNING, label);
    terminal_paragraph(t, STYLE_WARNING, strlen(label), "%s", text);
}

void answer_print_warnings(const struct terminal *t, const Heapwire__Status *status)
{
    if (status->n_warnings) terminal_newline(t);
    for (size_t i = 0; i < status->n_warnings; i++) answer_print_warning(t, status->warnings[i]);
}

void answer_print_empty(struct invocation *call, const Heapwire__Status *status, const char *things)
{
    if (status->sample_bytes)
        terminal_paragraph(&call->out, STYLE_PLAIN, 0, "The sample has no %s%s%s.", things,
                           call->selection_options ? " that match" : "", answer_selection(call));
    else if (call->selection_options)
        terminal_paragraph(&call->out, STYLE_PLAIN, 0, "No %s match%s.", things, call->selection_options);
    else
        terminal_paragraph(&call->out, STYLE_PLAIN, 0, "This session has no %s%s.", things, status->live ? " yet" : "");
    answer_print_next(&call->out, "What it holds:", answer_command(call, "info", status->session_id, ""));
}

const char *answer_command(struct invocation *call, const char *name, uint64_t session_id, const char *rest)
{
    /* "latest" and a label move on to newer sessions, and a name could be taken for an option. */
    const char *word = call->asked_session;
    bool lasting =
        word && strcmp(word, "latest") != 0 && !text_starts_with(word, NAMING_LABEL_PREFIX) && word[0] != '-';
    char *session = lasting ? format_shell_word(word) : memory_copy(format_id(session_id).text);
    char *line =
        memory_format("heapwire %s %s%s%s", name, session, rest, call->place_options ? call->place_options : "");
    free(session);
    return invocation_keep(call, line);
}

const char *answer_selection(const struct invocation *call)
{
    return call->selection_options ? call->selection_options : "";
}

void answer_print_next(const struct terminal *t, const char *reason, const char *command)
{
    terminal_write(t, STYLE_DIM, reason);
    if (terminal_text_width(reason) + 1 + terminal_text_width(command) > t->width) {
        terminal_newline(t);
        terminal_spaces(t, 1);
    }
    terminal_line(t, STYLE_COMMAND, " %s", command);
}
