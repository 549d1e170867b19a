/* run.c: the `run` command. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "server/collector.h"
#include "tools/cli/connection.h"
#include "tools/cli/launch/environment.h"
#include "tools/cli/launch/executable.h"
#include "tools/cli/launch/identity.h"
#include "tools/cli/launch/process.h"
#include "tools/cli/main_session.h"
#include "tools/cli/memory.h"
#include "tools/cli/options.h"
#include "tools/cli/output/format.h"
#include "tools/cli/output/run_summary.h"

enum { PATIENCE_MS = 30000, IMPATIENCE_MS = 1000, EXEC_PATIENCE_MS = 1000, EXEC_POLL_MS = 20 };

struct recording {
    struct launch_settings settings;
    struct identity_labels labels;
    struct word_list symbol_dirs;
    char run_id[COLLECTOR_TOKEN_BYTES];
    struct executable program;
    struct process_inheritance inheritance;
    struct process_end end;
    bool remote, awaits_title, interrupted;
};

static const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static int parse(struct invocation *call, struct recording *r)
{
    struct launch_settings *settings = &r->settings;
    char *name = NULL, *only = NULL;
    struct option_number kinds = {0};
    struct word_list labels = {0};
    const struct option_spec options[] = {
        {"name", OPTION_TEXT, &name, "N", "The session's name (default: the program's)"},
        {"capture", OPTION_KINDS, &kinds, "KINDS",
         "A list out of heap,virtual,custom (default: all), or none to wait for 'heapwire start'"},
        {"children", OPTION_FLAG, &settings->children, NULL, "Also record each child process, as NAME/PROGRAM"},
        {"only", OPTION_TEXT, &only, "PROGRAM", "Record just the processes of this name, as through a wrapper script"},
        {"label", OPTION_LIST, &labels, "KEY=VALUE", "Label the session, to find it as label:KEY=VALUE"},
        {"symbols", OPTION_LIST, &r->symbol_dirs, "DIR", "Also look here for binaries and debug files"},
        {"no-free-stacks", OPTION_FLAG, &settings->no_free_stacks, NULL,
         "Record frees without their stacks, which is faster"},
        {0},
    };
    int rc = options_parse(call, options, NULL);
    if (rc < 0) return rc;
    if (only && settings->children)
        return error_set(call->err, HEAPWIRE_EINVALID, "give --children or --only, not both");
    if (r->symbol_dirs.count && connection_remote_address(call))
        return error_set(call->err, HEAPWIRE_EINVALID,
                         "--symbols: the collector at %s finds the symbols, so give this to its 'heapwire serve'",
                         connection_remote_address(call));
    rc = identity_choose_name(name, getenv("HEAPWIRE_NAME"), &settings->name, call->err);
    for (size_t i = 0; i < labels.count && rc == 0; i++)
        rc = identity_add_label(&r->labels, labels.items[i], call->err);
    if (rc == 0) rc = identity_inherit_labels(&r->labels, getenv("HEAPWIRE_LABELS"), call->err);
    if (rc < 0) return rc;

    settings->only = only ? file_name(only) : NULL;
    if (!settings->name) settings->name = only ? settings->only : file_name(call->words.items[0]);
    if (kinds.given) settings->capture = invocation_keep(call, memory_copy(format_kinds(kinds.value).text));
    if (r->labels.count) settings->labels = r->labels.text;
    settings->run_id = r->run_id;
    return options_check_directories("--symbols", &r->symbol_dirs, call->err);
}

static int ask_run_ended(struct invocation *call, struct recording *r, const Heapwire__Response **answer)
{
    Heapwire__ExitStatus status = HEAPWIRE__EXIT_STATUS__INIT;
    if (r->end.signal) {
        status.how_case = HEAPWIRE__EXIT_STATUS__HOW_SIGNAL;
        status.signal = (uint32_t)r->end.signal;
    } else {
        status.how_case = HEAPWIRE__EXIT_STATUS__HOW_EXIT_CODE;
        status.exit_code = r->end.status;
    }
    Heapwire__RunEndedQuery query = HEAPWIRE__RUN_ENDED_QUERY__INIT;
    query.run_id = r->run_id;
    query.process_id = (uint64_t)r->end.pid;
    query.status = &status;
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    request.query_case = HEAPWIRE__REQUEST__QUERY_RUN_ENDED;
    request.run_ended = &query;
    return connection_ask(call, &request, answer);
}

static bool is_between_images(const Heapwire__Response *answer, uint64_t process_id)
{
    bool replaced = false;
    for (size_t i = 0; i < answer->n_sessions; i++) {
        if (answer->sessions[i]->process_id != process_id) continue;
        if (strcmp(answer->sessions[i]->end_cause, "exec") != 0) return false;
        replaced = true;
    }
    return replaced;
}

/* After an exec, the next image takes a moment to connect. It never does if the agent cannot be loaded into it. */
static int await_next_image(struct invocation *call, struct recording *r, uint64_t process_id,
                            const Heapwire__Response **answer)
{
    int rc = 0;
    for (int ms = 0; rc == 0 && ms < EXEC_PATIENCE_MS && is_between_images(*answer, process_id); ms += EXEC_POLL_MS) {
        usleep(EXEC_POLL_MS * 1000);
        rc = ask_run_ended(call, r, answer);
    }
    return rc;
}

/* A wrapper may leave the title running in the background. Its recording would end with this process's collector. */
static int await_live_sessions(struct invocation *call, struct recording *r, const Heapwire__Response **answer)
{
    for (size_t i = 0; i < (*answer)->n_sessions;) {
        const Heapwire__Session *s = (*answer)->sessions[i++];
        if (!s->live) continue;
        terminal_line(&call->log, STYLE_PLAIN, "heapwire: waiting for %s (process %s), which is still running",
                      s->program, format_id(s->process_id).text);
        r->awaits_title = true;
        Heapwire__WaitQuery query = HEAPWIRE__WAIT_QUERY__INIT;
        Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
        request.session = invocation_keep(call, memory_copy(format_id(s->id).text));
        request.query_case = HEAPWIRE__REQUEST__QUERY_WAIT;
        request.wait = &query;
        int rc = connection_ask_session(call, &request, &s);
        if (rc == 0) rc = ask_run_ended(call, r, answer);
        if (rc == 0) rc = await_next_image(call, r, s->process_id, answer);
        if (rc < 0) return rc;
    }
    return 0;
}

/* A second Ctrl-C from an impatient hand must not cost the summary, so one counts only once the wait is noticeable. */
static int watch_finish(void *context, struct progress_wait wait, struct heapwire_error *err)
{
    struct recording *r = context;
    r->interrupted = (wait.total_ms >= IMPATIENCE_MS || r->awaits_title) && process_was_interrupted(&r->inheritance);
    if (r->interrupted) return error_set(err, HEAPWIRE_EFAILED, "interrupted");
    if (r->remote && !r->awaits_title && wait.silent_ms >= PATIENCE_MS)
        return error_set(err, HEAPWIRE_EFAILED, "the collector has not answered for %d s", PATIENCE_MS / 1000);
    return 0;
}

/* Whatever goes wrong here, the program has run and its status stands. */
static void finish(struct invocation *call, struct recording *r)
{
    r->remote = connection_remote_address(call) != NULL;
    connection_watch(call, watch_finish, r);
    const Heapwire__Response *answer = NULL;
    int rc = ask_run_ended(call, r, &answer);
    if (rc == 0 && (r->settings.only || r->settings.children)) rc = await_live_sessions(call, r, &answer);
    if (rc < 0)
        terminal_line(&call->log, STYLE_WARNING, "heapwire: the recording may be incomplete: %s",
                      r->interrupted ? "the wait for its end was interrupted" : call->err->message);
    else if (answer->n_sessions)
        run_summary_print(call, answer->sessions, answer->n_sessions,
                          main_session_choose(call, answer, r->settings.children || r->settings.only));
    else if (!r->program.obstacle || r->settings.only)
        run_summary_print_nothing(call, &r->settings, file_name(r->program.path));
}

static int report_not_started(struct invocation *call, int status)
{
    terminal_line(&call->log, STYLE_PLAIN, "heapwire: %s", call->err->message);
    return status;
}

static int run(struct invocation *call)
{
    struct recording r = {0};
    int rc = parse(call, &r);
    if (rc < 0) return rc;
    if (executable_find(call->words.items[0], &r.program, call->err) < 0)
        return report_not_started(call, r.program.failure_status);

    process_take_signals(&r.inheritance);
    struct launch_environment environment = {0};
    rc = collector_make_token(r.run_id, call->err);
    if (rc == 0) rc = connection_open_for_recording(call, &r.symbol_dirs, &r.settings.collector, &r.settings.token);
    if (rc == 0) rc = launch_environment_make(&r.settings, &environment, call->err);
    if (rc < 0) goto out;

    /* Said first, so that nobody plays for an hour to find that nothing was recorded. */
    if (r.program.obstacle && !r.settings.only)
        terminal_line(&call->log, STYLE_WARNING, "heapwire: %s %s", call->words.items[0], r.program.obstacle);
    if (process_run(&r.program, call->words.items, &environment, &r.inheritance, &r.end, call->err) < 0) {
        rc = report_not_started(call, r.end.status);
        goto out;
    }
    finish(call, &r);
    rc = r.end.status;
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
    .role = COMMAND_LAUNCHES,
    .run = run,
};
