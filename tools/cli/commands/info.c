/* info.c: the `info` command. */
#include "tools/cli/commands/info.h"

#include <stdlib.h>
#include <string.h>

#include "proto/base/numbers.h"
#include "proto/wire/caveats.h"
#include "proto/wire/end_cause.h"
#include "tools/analysis/base/format.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/failures.h"
#include "tools/cli/output/session.h"
#include "tools/cli/output/snapshot.h"
#include "tools/cli/write/table.h"

enum { LABEL_COLUMNS = 12, FIRST_ROWS = 10, BUILD_ID_TERMINAL_COLUMNS = 120 };

static struct {
    bool all;
} given;

static const struct option_spec options[] = {
    {"all", OPTION_FLAG, &given.all, .help = "List every gap, mark, snapshot, thread, module and failed allocation"},
    {0},
};

__attribute__((format(printf, 3, 4))) static void field(const struct terminal *t, const char *label, const char *format,
                                                        ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *value = memory_vformat(format, arguments);
    va_end(arguments);
    terminal_print(t, STYLE_DIM, "%-*s", LABEL_COLUMNS, label);
    terminal_paragraph(t, STYLE_PLAIN, LABEL_COLUMNS, "%s", value);
    free(value);
}

static uint64_t sum_pauses(Heapwire__Snapshot *const *snapshots, size_t count)
{
    uint64_t sum_ns = 0;
    for (size_t i = 0; i < count; i++) sum_ns += snapshots[i]->pause_ns;
    return sum_ns;
}

static void print_waits(const struct terminal *t, const Heapwire__Session *s)
{
    uint64_t pause_ns =
        sum_pauses(s->snapshots, s->n_snapshots) + sum_pauses(s->failed_snapshots, s->n_failed_snapshots);
    uint64_t buffer_ns = s->wait_ns - min_u64(pause_ns, s->wait_ns);
    if (buffer_ns) field(t, "Waited", "%s for room in the agent's buffer", format_duration(buffer_ns).text);
    if (pause_ns) field(t, "Paused", "%s for snapshots", format_duration(pause_ns).text);
}

static void print_facts(struct invocation *call, const Heapwire__Session *s)
{
    const struct terminal *t = &call->out;
    char *line = format_shell_word(*s->program_path ? s->program_path : s->program);
    for (size_t i = 0; i < s->n_arguments; i++)
        memory_append(&line, " %s", (char *)invocation_keep(call, format_shell_word(s->arguments[i])));
    field(t, "Program", "%s", line);
    free(line);
    field(t, "Process", "%s on %s (%s, %s)", format_id(s->process_id).text, s->host, s->os, s->architecture);
    field(t, "Started", "%s", format_date(s->started_unix_ns).text);
    char ending[END_CAUSE_TEXT_BYTES];
    if (!s->live) field(t, "Ended", "%s", end_cause_describe(ending, s));
    if (s->previous_session_id) field(t, "Continues", "session %s", format_id(s->previous_session_id).text);
    if (s->n_labels) field(t, "Labels", "%s", (char *)invocation_keep(call, memory_join(s->labels, s->n_labels, ", ")));
    field(t, "Capture", "%s%s", format_kinds(s->kinds).text, s->free_stacks ? "" : "; no stacks on frees");
    if (s->sample_bytes) field(t, "Sampled", "the heap, once in %s on average", format_size(s->sample_bytes).text);
    if (s->window_from_ns)
        field(t, "Window", "from %s; earlier events are folded", format_exact_time(s->window_from_ns).text);
    bool losses_counted = !caveat_applies(CAVEAT_CUT_SHORT, s);
    if (losses_counted || s->lost_event_count)
        field(t, "Events", "%s received, %s%s lost", format_count(s->event_count).text,
              losses_counted ? "" : "at least ", format_count(s->lost_event_count).text);
    else
        field(t, "Events", "%s received, an unknown number lost", format_count(s->event_count).text);
    if (s->unmatched_free_count || s->superseded_count || s->late_free_count)
        field(t, "Matching", "%s, %s, %s", format_counted(s->unmatched_free_count, "unmatched free").text,
              format_counted(s->late_free_count, "late free").text,
              format_counted(s->superseded_count, "superseded range").text);
    if (s->failed_allocation_count)
        field(t, "Failed", "%s found no memory", format_counted(s->failed_allocation_count, "allocation").text);
    if (s->frame_count) field(t, "Frames", "%s", format_count(s->frame_count).text);
    print_waits(t, s);
    if (s->unrecorded_child_count)
        field(t, "Children", "%s ran unrecorded (%s)", format_count(s->unrecorded_child_count).text,
              strcmp(s->os, "windows") == 0 ? "give heapwire-run the title's own program"
                                            : "see run's --children and --only");
    field(t, "File", "%s (%s)", s->path, format_size(s->file_bytes).text);
}

static void end_list(struct table *table, size_t shown, size_t count, const char *noun)
{
    const struct terminal *t = table->terminal;
    if (!count) return;
    terminal_newline(t);
    table_flush(table);
    if (shown < count)
        terminal_line(t, STYLE_DIM, "%s %s (--all lists them)", terminal_ellipsis(t),
                      format_counted(count - shown, noun).text);
}

static void print_gaps(const struct terminal *t, const Heapwire__Session *s, size_t max_rows)
{
    static const struct table_column columns[] = {{"GAP FROM", TABLE_RIGHT, 0},
                                                  {"TO", TABLE_RIGHT, 0},
                                                  {"EVENTS LOST", TABLE_RIGHT, 0},
                                                  {"CAUSE", TABLE_SHRINKS, 0},
                                                  {0}};
    struct table table = table_begin(t, columns, 0);
    size_t i = 0;
    for (; i < s->n_gaps && i < max_rows; i++) {
        const Heapwire__Gap *gap = s->gaps[i];
        table_add(&table, STYLE_PLAIN, format_time(gap->from_ns).text);
        table_add(&table, STYLE_PLAIN, format_time(gap->to_ns).text);
        table_add(&table, STYLE_WARNING, gap->event_count ? format_count(gap->event_count).text : "unknown");
        table_add(&table, STYLE_PLAIN, gap->cause);
    }
    end_list(&table, i, s->n_gaps, "more gap");
}

static void print_marks(const struct terminal *t, const Heapwire__Session *s, size_t max_rows)
{
    static const struct table_column columns[] = {{"MARK", TABLE_SHRINKS, 0}, {"TIME", TABLE_RIGHT, 0}, {0}};
    struct table table = table_begin(t, columns, 0);
    size_t i = 0;
    for (; i < s->n_marks && i < max_rows; i++) {
        table_add(&table, STYLE_PLAIN, s->marks[i]->name);
        table_add(&table, STYLE_PLAIN, format_time(s->marks[i]->time_ns).text);
    }
    end_list(&table, i, s->n_marks, "more mark");
}

static void print_snapshots(const struct terminal *t, Heapwire__Snapshot *const *snapshots, size_t count,
                            size_t max_rows)
{
    static const struct table_column columns[] = {{"SNAPSHOT", TABLE_RIGHT, 0},
                                                  {"TIME", TABLE_RIGHT, 0},
                                                  {"TAKEN", TABLE_LEFT, 2},
                                                  {"PAUSE", TABLE_RIGHT, 1},
                                                  {"RESIDENT", TABLE_RIGHT, 3},
                                                  {"PROBLEM", TABLE_SHRINKS, 0},
                                                  {0}};
    struct table table = table_begin(t, columns, 0);
    size_t i = 0;
    for (; i < count && i < max_rows; i++) {
        const Heapwire__Snapshot *s = snapshots[i];
        table_add(&table, s->number ? STYLE_PLAIN : STYLE_WARNING, s->number ? format_id(s->number).text : "failed");
        table_add(&table, STYLE_PLAIN, format_time(s->time_ns).text);
        table_add(&table, STYLE_PLAIN, snapshot_cause_text(s));
        table_add(&table, STYLE_PLAIN, format_duration(s->pause_ns).text);
        table_add(&table, STYLE_PLAIN, s->number ? format_size(s->resident_bytes).text : "");
        table_add(&table, STYLE_WARNING, s->problem);
    }
    end_list(&table, i, count, "more snapshot");
}

static void print_threads(const struct terminal *t, const Heapwire__Session *s, size_t max_rows)
{
    static const struct table_column columns[] = {
        {"THREAD", TABLE_RIGHT, 0}, {"OS ID", TABLE_RIGHT, 0}, {"NAME", TABLE_SHRINKS, 0}, {0}};
    struct table table = table_begin(t, columns, 0);
    size_t i = 0;
    for (; i < s->n_threads && i < max_rows; i++) {
        table_add(&table, STYLE_PLAIN, format_id(s->threads[i]->id).text);
        table_add(&table, STYLE_PLAIN, format_id(s->threads[i]->os_id).text);
        table_add(&table, STYLE_PLAIN, s->threads[i]->name);
    }
    end_list(&table, i, s->n_threads, "more thread");
}

static void print_modules(const struct terminal *t, const Heapwire__Session *s, size_t max_rows)
{
    static const struct table_column columns[] = {
        {"MODULE", TABLE_SHRINKS, 0}, {"SYMBOLS", TABLE_LEFT, 0}, {"BUILD ID", TABLE_LEFT, 1}, {0}};
    struct table table = table_begin(t, columns, 0);
    size_t i = 0;
    for (; i < s->n_modules && i < max_rows; i++) {
        const Heapwire__Module *m = s->modules[i];
        table_add(&table, STYLE_PLAIN, m->path);
        table_add(&table, strcmp(m->symbols, "none") == 0 ? STYLE_WARNING : STYLE_PLAIN, m->symbols);
        table_add(&table, STYLE_DIM, t->width >= BUILD_ID_TERMINAL_COLUMNS ? m->build_id : "");
    }
    end_list(&table, i, s->n_modules, "more module");
    for (i = 0; i < s->n_modules; i++)
        if (*s->modules[i]->problem) terminal_paragraph(t, STYLE_WARNING, 0, "%s", s->modules[i]->problem);
}

/* Where the OS promises more than it has, no allocation fails: the title is killed instead. */
static void print_death(struct invocation *call, const Heapwire__Session *s)
{
    if (end_cause_of(s) != END_SIGNAL && end_cause_of(s) != END_KILLED) return;
    terminal_newline(&call->out);
    answer_print_next(&call->out, "What was live when it ended:", answer_command(call, "unfreed", s->id, ""));
    answer_print_next(&call->out, "How the process had grown:  ", answer_command(call, "counters", s->id, ""));
}

void info_print(struct invocation *call, const Heapwire__Session *s)
{
    if (call->json) {
        session_emit(&(struct json_writer){.file = stdout}, s, call->description);
        return;
    }

    const struct terminal *t = &call->out;
    size_t max_rows = given.all ? SIZE_MAX : FIRST_ROWS;
    session_print_line(t, s, false);
    terminal_newline(t);
    print_facts(call, s);
    if (s->n_allocators) terminal_newline(t);
    session_print_allocators(t, s, 0);
    print_gaps(t, s, max_rows);
    print_marks(t, s, max_rows);
    print_snapshots(t, s->snapshots, s->n_snapshots, max_rows);
    print_snapshots(t, s->failed_snapshots, s->n_failed_snapshots, max_rows);
    print_threads(t, s, max_rows);
    print_modules(t, s, max_rows);
    failures_print(call, call->description, given.all);
    print_death(call, s);
    if (s->n_warnings) terminal_newline(t);
    session_print_warnings(t, s);
}

static int run(struct invocation *call)
{
    Heapwire__InfoQuery query = HEAPWIRE__INFO_QUERY__INIT;
    const Heapwire__Session *s = NULL;
    TRY(connection_ask_session(call, &query.base, &s));
    info_print(call, s);
    return 0;
}

const struct command command_info = {
    .name = "info",
    .arguments = "[S]",
    .max_words = 1,
    .summary = "Describe a session",
    .details = "Tells what ran, how it ended and whether anything was lost, and lists its allocators, marks, "
               "snapshots, threads "
               "and modules. Failed allocations come with their stacks, and the command for what was live then.",
    .examples = "heapwire info game",
    .options = options,
    .run = run,
};
