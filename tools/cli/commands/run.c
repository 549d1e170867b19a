/* run.c: the `run` command. */
#include <stdlib.h>
#include <string.h>

#include "server/collector.h"
#include "tools/analysis/base/format.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/recording/main_session.h"
#include "tools/cli/recording/run_end.h"
#include "tools/cli/recording/run_summary.h"
#include "tools/launcher/identity/identity.h"

static struct {
    char *name, *only;
    struct option_number kinds;
    struct word_list labels, symbol_dirs;
    bool children, no_free_stacks;
} given;

static const struct option_spec options[] = {
    {"name", OPTION_TEXT, &given.name, "N", .help = "The session's name (default: the program's)"},
    {"capture", OPTION_KINDS, &given.kinds, "KINDS",
     .help = "A list out of heap,virtual,custom (default: all), or none to wait for 'heapwire start'",
     .suggestions = "heap virtual custom all none"},
    {"children", OPTION_FLAG, &given.children, .help = "Also record each child process, as NAME/PROGRAM"},
    {"only", OPTION_TEXT, &given.only, "PROGRAM",
     .help = "Record just the processes of this name, as through a wrapper script"},
    {"label", OPTION_LIST, &given.labels, "KEY=VALUE", .help = "Label the session, to find it as label:KEY=VALUE"},
    {"symbols", OPTION_LIST, &given.symbol_dirs, "DIR", .help = "Also look here for binaries and debug files"},
    {"no-free-stacks", OPTION_FLAG, &given.no_free_stacks,
     .help = "Record frees without their stacks, which is faster"},
    {0},
};

struct recording {
    struct launch_settings settings;
    struct identity_labels labels;
    char run_id[WIRE_TOKEN_BYTES];
    struct executable program;
    struct program_obstacle obstacle;
    struct process_inheritance inheritance;
    struct process_end end;
};

static const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static int choose_settings(struct invocation *call, struct recording *r)
{
    struct launch_settings *settings = &r->settings;
    const char *only = given.only;
    if (only && given.children) return error_set(call->err, HEAPWIRE_EINVALID, "give --children or --only, not both");
    if (given.symbol_dirs.count && connection_remote_address(call))
        return error_set(call->err, HEAPWIRE_EINVALID,
                         "--symbols: the collector at %s finds the symbols, so give this to its 'heapwire serve'",
                         connection_remote_address(call));
    TRY(identity_choose_name(given.name, getenv("HEAPWIRE_NAME"), &settings->name, call->err));
    for (size_t i = 0; i < given.labels.count; i++)
        TRY(identity_add_label(&r->labels, given.labels.items[i], call->err));
    TRY(identity_inherit_labels(&r->labels, getenv("HEAPWIRE_LABELS"), call->err));

    settings->only = only ? file_name(only) : NULL;
    if (!settings->name) settings->name = only ? settings->only : file_name(call->words.items[0]);
    if (given.kinds.given) settings->capture = invocation_keep(call, memory_copy(format_kinds(given.kinds.value).text));
    if (r->labels.count) settings->labels = r->labels.text;
    settings->run_id = r->run_id;
    return option_check_directories("--symbols", &given.symbol_dirs, call->err);
}

/* Whatever goes wrong here, the program has run and its status stands. */
static void finish(struct invocation *call, struct recording *r)
{
    const Heapwire__Response *answer = NULL;
    if (run_end_await(call, &r->settings, &r->end, &r->inheritance, &answer) < 0)
        terminal_line(&call->log, STYLE_WARNING, "heapwire: the recording may be incomplete: %s", call->err->message);
    else if (answer->n_sessions)
        run_summary_print(call, answer->sessions, answer->n_sessions,
                          main_session_choose(call, answer, launch_records_descendants(&r->settings)));
    else if (!r->obstacle.rest)
        run_summary_print_nothing(call, &r->settings, file_name(r->program.path));
}

static int run(struct invocation *call)
{
    struct recording r = {.settings = {.children = given.children, .no_free_stacks = given.no_free_stacks}};
    TRY(choose_settings(call, &r));
    int rc = executable_find(call->words.items[0], &r.program, call->err);
    if (rc < 0) {
        call->failure_status = r.program.failure_status;
        return rc;
    }

    process_take_signals(&r.inheritance);
    struct launch_environment environment = {0};
    rc = collector_make_token(r.run_id, call->err);
    if (rc == 0) rc = connection_open_for_recording(call, &given.symbol_dirs, &r.settings.collector, &r.settings.token);
    if (rc == 0) rc = launch_environment_make(&r.settings, &r.program.program, &environment, call->err);
    if (rc < 0) goto out;

    /* Said first, so that nobody plays for an hour to find that nothing was recorded. */
    r.obstacle = executable_obstacle(&r.program, r.settings.only, &environment);
    if (r.obstacle.rest)
        terminal_line(&call->log, STYLE_WARNING, "heapwire: %s%s%s", call->words.items[0], r.obstacle.start,
                      r.obstacle.rest);
    if (launch_records_descendants(&r.settings)) process_adopt_orphans();
    rc = process_run(&r.program, call->words.items, &environment, &r.inheritance, &r.end, call->err);
    if (rc < 0) {
        call->failure_status = r.end.status;
        goto out;
    }
    finish(call, &r);
    call->exit_status = r.end.status;
out:
    launch_environment_release(&environment);
    return rc;
}

const struct command command_run = {
    .name = "run",
    .arguments = "-- PROGRAM [ARG]...",
    .min_words = 1,
    .max_words = SIZE_MAX,
    .summary = "Record a program",
    .details = "It returns once the session can be queried, with the program's exit status, and prints a summary on "
               "stderr. The program needs no rebuild.",
    .examples = "heapwire run -- ./game --level 2\nheapwire run --only game --label branch=main -- ./launch.sh",
    .options = options,
    .role = COMMAND_LAUNCHES,
    .run = run,
};
