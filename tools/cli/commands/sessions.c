/* sessions.c: the `sessions` command. */
#include "tools/analysis/base/format.h"
#include "tools/analysis/session/labels.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/session.h"
#include "tools/cli/write/table.h"

enum { NEWEST_ROWS = 30 };

static struct {
    struct word_list labels;
    struct option_number limit;
    bool all;
} given;

static const struct option_spec options[] = {
    {"label", OPTION_LIST, &given.labels, "KEY[=VALUE]",
     .help = "Only the sessions with this label; if repeated, with all"},
    {"limit", OPTION_COUNT, &given.limit, "N", .help = "Show the newest N (0 for all; text has 30 by default)"},
    {"all", OPTION_FLAG, &given.all, .help = "Show every session"},
    {0},
};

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
    if (!place) TRY(connection_store_dir(call, &place));
    terminal_paragraph(&call->out, STYLE_PLAIN, 0, "There are no sessions at %s yet.", place);
    char *line = memory_format("heapwire run%s -- PROGRAM", call->place_options ? call->place_options : "");
    answer_print_next(&call->out, "Record one:", invocation_keep(call, line));
    return 0;
}

static size_t choose(const Heapwire__Response *answer, const struct word_list *labels, Heapwire__Session **out)
{
    size_t count = 0;
    for (size_t i = 0; i < answer->n_sessions; i++)
        if (labels_match(answer->sessions[i], labels->items, labels->count)) out[count++] = answer->sessions[i];
    return count;
}

static int run(struct invocation *call)
{
    Heapwire__SessionsQuery query = HEAPWIRE__SESSIONS_QUERY__INIT;
    const Heapwire__Response *answer = NULL;
    TRY(connection_ask(call, &query.base, &answer));

    uint64_t most = given.limit.given || given.all || call->json ? given.limit.value : NEWEST_ROWS;
    Heapwire__Session **sessions = invocation_keep(call, memory_zeroed(answer->n_sessions + 1, sizeof(void *)));
    size_t count = choose(answer, &given.labels, sessions), first = most && most < count ? count - most : 0;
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
                      given.labels.count == 1 ? "that label" : "all of those labels");
    return 0;
}

const struct command command_sessions = {
    .name = "sessions",
    .arguments = "",
    .summary = "List the sessions, oldest first",
    .examples = "heapwire sessions --label branch=main\nheapwire sessions --collector workstation:7719 --json",
    .options = options,
    .run = run,
};
