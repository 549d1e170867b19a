/* titles.c: the `titles` command. */
#include "tools/analysis/base/format.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/session.h"
#include "tools/cli/write/table.h"

static void emit_titles(const Heapwire__Response *answer)
{
    struct json_writer w = {.file = stdout};
    emit_object(&w, NULL);
    emit_array(&w, "titles");
    for (size_t i = 0; i < answer->n_titles; i++) {
        const Heapwire__Title *title = answer->titles[i];
        emit_object(&w, NULL);
        emit_number(&w, "id", title->id);
        emit_string(&w, "program", title->program);
        emit_known_string(&w, "started_as", title->started_as);
        emit_known_number(&w, "process_id", title->process_id);
        emit_known_string(&w, "host", title->host);
        emit_known_string(&w, "address", title->address);
        emit_known_number(&w, "session_id", title->session_id);
        session_emit_capture(&w, title->session_id ? title->kinds : 0);
        emit_known_number(&w, "away_ns", title->away_ns);
        emit_object_end(&w);
    }
    emit_array_end(&w);
    emit_object_end(&w);
}

static void print_titles(struct invocation *call, const Heapwire__Response *answer)
{
    static const struct table_column columns[] = {
        {"ID", TABLE_RIGHT, 0},
        {"PROGRAM", TABLE_SHRINKS, 0},
        {"PID", TABLE_RIGHT, 2},
        {"HOST", TABLE_SHRINKS, 1},
        {"ADDRESS", TABLE_LEFT, 3},
        {"STATE", TABLE_LEFT, 0},
        {0},
    };
    const struct terminal *t = &call->out;
    struct table table = table_begin(t, columns, 0);
    const Heapwire__Title *waiting = NULL;
    for (size_t i = 0; i < answer->n_titles; i++) {
        const Heapwire__Title *title = answer->titles[i];
        table_add(&table, STYLE_PLAIN, format_id(title->id).text);
        table_add(&table, STYLE_BOLD, *title->started_as ? title->started_as : title->program);
        table_add(&table, STYLE_PLAIN, format_id(title->process_id).text);
        table_add(&table, STYLE_PLAIN, title->host);
        table_add(&table, STYLE_PLAIN, title->address);
        if (title->away_ns) {
            table_take(&table, STYLE_WARNING,
                       memory_format("session %s (away for %s)", format_id(title->session_id).text,
                                     format_duration(title->away_ns).text));
        } else if (title->session_id) {
            table_take(
                &table, STYLE_GOOD,
                memory_format("session %s (%s)", format_id(title->session_id).text, format_kinds(title->kinds).text));
        } else {
            table_add(&table, STYLE_PLAIN, "waiting");
            waiting = title;
        }
    }
    table_flush(&table);
    if (waiting) {
        terminal_newline(t);
        answer_print_next(t, "Begin a capture:", answer_command(call, "start", waiting->id, ""));
    }
    if (!answer->n_titles)
        terminal_paragraph(t, STYLE_PLAIN, 0,
                           "No title is connected. To have one wait for 'heapwire start', launch it with 'heapwire run "
                           "--capture none', or with HEAPWIRE_COLLECTOR=HOST:PORT and HEAPWIRE_CAPTURE=none.");
}

static int run(struct invocation *call)
{
    Heapwire__TitlesQuery query = HEAPWIRE__TITLES_QUERY__INIT;
    const Heapwire__Response *answer = NULL;
    TRY(connection_ask(call, &query.base, &answer));
    if (call->json)
        emit_titles(answer);
    else
        print_titles(call, answer);
    return 0;
}

const struct command command_titles = {
    .name = "titles",
    .arguments = "",
    .summary = "List the titles that are connected",
    .examples = "heapwire titles",
    .run = run,
};
