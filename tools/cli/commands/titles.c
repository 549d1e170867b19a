/* titles.c: the commands that drive a connected title: `titles`, `start`, `mark` and `stop`. */
#include "tools/analysis/base/format.h"
#include "tools/analysis/base/memory.h"
#include "tools/analysis/input/option.h"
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
        if (title->session_id) {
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

static int run_titles(struct invocation *call)
{
    Heapwire__TitlesQuery query = HEAPWIRE__TITLES_QUERY__INIT;
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    request.query_case = HEAPWIRE__REQUEST__QUERY_TITLES;
    request.titles = &query;
    const Heapwire__Response *answer = NULL;
    int rc = options_parse(call, NULL, NULL);
    if (rc == 0) rc = connection_ask(call, &request, &answer);
    if (rc != 0) return rc;
    if (call->json)
        emit_titles(answer);
    else
        print_titles(call, answer);
    return 0;
}

static int run_start(struct invocation *call)
{
    Heapwire__StartQuery query = HEAPWIRE__START_QUERY__INIT;
    struct option_number kinds = {0};
    const struct option_spec options[] = {
        {"name", OPTION_TEXT, &query.name, "N", "The session's name (default: the title's own choice)"},
        {"capture", OPTION_KINDS, &kinds, "KINDS", "A list out of heap,virtual,custom (default: all)"},
        {0},
    };
    int rc = options_parse(call, options, NULL);
    if (rc < 0) return rc;
    if (kinds.given && !kinds.value)
        return error_set(call->err, HEAPWIRE_EINVALID, "--capture: a capture needs one of heap, virtual and custom");

    query.title = call->words.items[0];
    query.kinds = (uint32_t)kinds.value;
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    request.query_case = HEAPWIRE__REQUEST__QUERY_START;
    request.start = &query;
    const Heapwire__Session *s = NULL;
    rc = connection_ask_session(call, &request, &s);
    if (rc < 0) return rc;
    session_report(call, s, "Started");
    if (!call->json) answer_print_next(&call->out, "End it:", answer_command(call, "stop", s->id, ""));
    return 0;
}

static int run_mark(struct invocation *call)
{
    int rc = options_parse(call, NULL, NULL);
    if (rc < 0) return rc;
    Heapwire__MarkQuery query = HEAPWIRE__MARK_QUERY__INIT;
    query.name = call->words.items[call->words.count - 1];
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    request.session = invocation_session_word(call);
    request.query_case = HEAPWIRE__REQUEST__QUERY_MARK;
    request.mark = &query;
    const Heapwire__Session *s = NULL;
    rc = connection_ask_session(call, &request, &s);
    if (rc == 0) session_report(call, s, invocation_keep(call, memory_format("Marked \"%s\" in", query.name)));
    return rc;
}

static int run_stop(struct invocation *call)
{
    int rc = options_parse(call, NULL, NULL);
    if (rc < 0) return rc;
    Heapwire__StopQuery query = HEAPWIRE__STOP_QUERY__INIT;
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    request.session = invocation_session_word(call);
    request.query_case = HEAPWIRE__REQUEST__QUERY_STOP;
    request.stop = &query;
    const Heapwire__Session *s = NULL;
    rc = connection_ask_session(call, &request, &s);
    if (rc < 0) return rc;
    session_report(call, s, NULL);
    if (!call->json) answer_print_next(&call->out, "Next:", answer_command(call, "unfreed", s->id, ""));
    return 0;
}

const struct command command_titles = {
    .name = "titles",
    .arguments = "",
    .summary = "List the titles that are connected",
    .examples = "heapwire titles",
    .run = run_titles,
};

const struct command command_start = {
    .name = "start",
    .arguments = "TITLE",
    .min_words = 1,
    .max_words = 1,
    .summary = "Begin a capture in a waiting title",
    .details = "TITLE is an id or a program name from 'heapwire titles'.",
    .examples = "heapwire start game --name level2 --capture heap,custom",
    .run = run_start,
};

const struct command command_mark = {
    .name = "mark",
    .arguments = "[S] NAME",
    .min_words = 1,
    .max_words = 2,
    .summary = "Name this moment in a live session",
    .details = "Any time can then be given as mark:NAME.",
    .examples = "heapwire mark level2 boss-fight",
    .run = run_mark,
};

const struct command command_stop = {
    .name = "stop",
    .arguments = "[S]",
    .max_words = 1,
    .summary = "End a capture and leave the title running",
    .details = "It returns once the session has ended. The title then waits for another 'heapwire start'.",
    .examples = "heapwire stop level2",
    .run = run_stop,
};
