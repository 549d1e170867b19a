/* sessions.c: the commands that list and manage sessions: `sessions`, `wait`, `rename` and `delete`. */
#include <string.h>

#include "tools/analysis/base/format.h"
#include "tools/analysis/base/memory.h"
#include "tools/analysis/input/option.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/session.h"
#include "tools/cli/write/table.h"

enum { NEWEST_ROWS = 30 };

static void add_row(struct table *table, const Heapwire__Session *s)
{
    bool known = !*s->problem;
    enum style style;
    const char *state = session_state(s, &style);
    table_add(table, STYLE_PLAIN, format_id(s->id).text);
    table_add(table, STYLE_BOLD, s->name);
    table_add(table, STYLE_PLAIN, s->program);
    table_add(table, STYLE_PLAIN, known ? format_date(s->started_unix_ns).text : "");
    table_add(table, STYLE_PLAIN, known ? format_duration(s->duration_ns).text : "");
    table_add(table, STYLE_PLAIN, known ? format_count(s->event_count).text : "");
    table_add(table, STYLE_PLAIN, known ? format_size(s->file_bytes).text : "");
    table_add(table, style, state);
    table_take(table, STYLE_PLAIN, memory_join(s->labels, s->n_labels, " "));
}

static void print_sessions(const struct terminal *t, Heapwire__Session *const *sessions, size_t first, size_t count)
{
    static const struct table_column columns[] = {
        {"ID", TABLE_RIGHT, 0},        {"NAME", TABLE_SHRINKS, 0},
        {"PROGRAM", TABLE_SHRINKS, 5}, {"STARTED", TABLE_LEFT, 1},
        {"DURATION", TABLE_RIGHT, 0},  {"EVENTS", TABLE_RIGHT, 2},
        {"FILE", TABLE_RIGHT, 4},      {"STATE", TABLE_LEFT, 0},
        {"LABELS", TABLE_SHRINKS, 3},  {0},
    };
    struct table table = table_begin(t, columns, 0);
    for (size_t i = first; i < count; i++) add_row(&table, sessions[i]);
    table_flush(&table);
    if (first)
        terminal_line(t, STYLE_DIM, "The newest %zu of %zu sessions. Add --all for every one.", count - first, count);
    for (size_t i = first; i < count; i++)
        if (*sessions[i]->problem) answer_print_warning(t, sessions[i]->problem);
}

static int print_none(struct invocation *call)
{
    const char *place = connection_remote_address(call);
    int rc = place ? 0 : connection_store_dir(call, &place);
    if (rc < 0) return rc;
    terminal_paragraph(&call->out, STYLE_PLAIN, 0, "There are no sessions at %s yet.", place);
    char *line = memory_format("heapwire run%s -- PROGRAM", call->place_options ? call->place_options : "");
    answer_print_next(&call->out, "Record one:", invocation_keep(call, line));
    return 0;
}

/* A key alone matches any value. */
static bool has_label(const Heapwire__Session *s, const char *wanted)
{
    size_t length = strlen(wanted);
    for (size_t i = 0; i < s->n_labels; i++)
        if (strncmp(s->labels[i], wanted, length) == 0 &&
            (!s->labels[i][length] || (s->labels[i][length] == '=' && !strchr(wanted, '='))))
            return true;
    return false;
}

static size_t choose(const Heapwire__Response *answer, const struct word_list *labels, Heapwire__Session **out)
{
    size_t count = 0;
    for (size_t i = 0; i < answer->n_sessions; i++) {
        bool has_all = true;
        for (size_t k = 0; k < labels->count; k++) has_all &= has_label(answer->sessions[i], labels->items[k]);
        if (has_all) out[count++] = answer->sessions[i];
    }
    return count;
}

static int run_sessions(struct invocation *call)
{
    bool all = false;
    struct option_number limit = {0};
    struct word_list labels = {0};
    const struct option_spec options[] = {
        {"label", OPTION_LIST, &labels, "KEY[=VALUE]", "Only the sessions with this label; if repeated, with all"},
        {"limit", OPTION_COUNT, &limit, "N", "Show the newest N (0 for all; text has 30 by default)"},
        {"all", OPTION_FLAG, &all, NULL, "Show every session"},
        {0},
    };
    Heapwire__SessionsQuery query = HEAPWIRE__SESSIONS_QUERY__INIT;
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    request.query_case = HEAPWIRE__REQUEST__QUERY_SESSIONS;
    request.sessions = &query;
    const Heapwire__Response *answer = NULL;
    int rc = options_parse(call, options, NULL);
    if (rc == 0) rc = connection_ask(call, &request, &answer);
    if (rc != 0) return rc;

    uint64_t most = limit.given || all || call->json ? limit.value : NEWEST_ROWS;
    Heapwire__Session **sessions = invocation_keep(call, memory_zeroed(answer->n_sessions + 1, sizeof(void *)));
    size_t count = choose(answer, &labels, sessions), first = most && most < count ? count - most : 0;
    if (call->json) {
        struct json_writer w = {.file = stdout};
        emit_object(&w, NULL);
        emit_array(&w, "sessions");
        for (size_t i = first; i < count; i++) session_emit(&w, sessions[i], NULL);
        emit_array_end(&w);
        emit_object_end(&w);
        return 0;
    }
    if (!answer->n_sessions) return print_none(call);
    if (count)
        print_sessions(&call->out, sessions, first, count);
    else
        terminal_line(&call->out, STYLE_PLAIN, "None of the %zu sessions has %s.", answer->n_sessions,
                      labels.count == 1 ? "that label" : "all of those labels");
    return 0;
}

static int run_wait(struct invocation *call)
{
    struct option_number timeout = {0};
    const struct option_spec options[] = {
        {"timeout", OPTION_DURATION, &timeout, "TIME", "Fail after this long; until then, S need not have begun"},
        {0},
    };
    int rc = options_parse(call, options, NULL);
    if (rc < 0) return rc;
    Heapwire__WaitQuery query = HEAPWIRE__WAIT_QUERY__INIT;
    if (timeout.given) query.timeout_ns = timeout.value ? timeout.value : 1;
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    request.session = invocation_session_word(call);
    request.query_case = HEAPWIRE__REQUEST__QUERY_WAIT;
    request.wait = &query;
    const Heapwire__Session *s = NULL;
    rc = connection_ask_session(call, &request, &s);
    if (rc == 0) session_report(call, s, NULL);
    return rc;
}

/* To the collector an empty S means the latest, and a script's unset variable must not cost that one. */
static int parse_for_change(struct invocation *call)
{
    int rc = options_parse(call, NULL, NULL);
    return rc == 0 && !*call->words.items[0] ? error_set(call->err, HEAPWIRE_EINVALID, "S is empty: name a session")
                                             : rc;
}

static int run_rename(struct invocation *call)
{
    int rc = parse_for_change(call);
    if (rc < 0) return rc;
    Heapwire__RenameQuery query = HEAPWIRE__RENAME_QUERY__INIT;
    query.name = call->words.items[1];
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    request.session = call->words.items[0];
    request.query_case = HEAPWIRE__REQUEST__QUERY_RENAME;
    request.rename = &query;
    const Heapwire__Session *s = NULL;
    rc = connection_ask_session(call, &request, &s);
    if (rc == 0) session_report(call, s, "Renamed");
    return rc;
}

static int run_delete(struct invocation *call)
{
    int rc = parse_for_change(call);
    if (rc < 0) return rc;
    Heapwire__DeleteQuery query = HEAPWIRE__DELETE_QUERY__INIT;
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    request.session = call->words.items[0];
    request.query_case = HEAPWIRE__REQUEST__QUERY_REMOVE;
    request.remove = &query;
    const Heapwire__Session *s = NULL;
    rc = connection_ask_session(call, &request, &s);
    if (rc == 0) session_report(call, s, "Deleted");
    return rc;
}

const struct command command_sessions = {
    .name = "sessions",
    .arguments = "",
    .summary = "List the sessions, oldest first",
    .examples = "heapwire sessions --label branch=main\nheapwire sessions --collector workstation:7719 --json",
    .run = run_sessions,
};

const struct command command_wait = {
    .name = "wait",
    .arguments = "[S]",
    .max_words = 1,
    .summary = "Wait until a session has ended",
    .examples = "heapwire wait game && heapwire unfreed game\nheapwire wait label:build=1234 --timeout 10m",
    .run = run_wait,
};

const struct command command_rename = {
    .name = "rename",
    .arguments = "S NAME",
    .min_words = 2,
    .max_words = 2,
    .summary = "Give a session another name",
    .examples = "heapwire rename latest before-the-fix",
    .run = run_rename,
};

const struct command command_delete = {
    .name = "delete",
    .arguments = "S",
    .min_words = 1,
    .max_words = 1,
    .summary = "Delete a session and its file",
    .details = "A live session is refused.",
    .examples = "heapwire delete 12",
    .run = run_delete,
};
