#include "tools/cli/recording/run_summary.h"

#include <stdlib.h>
#include <string.h>

#include "proto/base/text.h"
#include "proto/wire/end_cause.h"
#include "proto/wire/hook_spec.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/session/program.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/session.h"
#include "tools/cli/recording/run_advice.h"
#include "tools/cli/recording/run_headlines.h"

enum { LISTED_SESSIONS = 8 };

static bool wants_exit_snapshot(const struct launch_settings *settings)
{
    const char *variable = getenv("HEAPWIRE_SNAPSHOT");
    return !settings->no_snapshot && !(variable && strcmp(variable, "0") == 0);
}

static void print_heading(const struct terminal *t, const Heapwire__Session *s, bool among_others)
{
    terminal_write(t, STYLE_PLAIN, "heapwire: ");
    session_print_line(t, s, among_others);
    const Heapwire__ExitStatus *status = s->exit_status;
    bool signalled = status && status->how_case == HEAPWIRE__EXIT_STATUS__HOW_SIGNAL;
    if (s->live) {
        terminal_line(t, STYLE_PLAIN, "  %s is still running", program_name(s));
    } else if (signalled || end_cause_of(s) == END_EXEC) {
        char ending[END_CAUSE_TEXT_BYTES];
        terminal_line(t, STYLE_PLAIN, "  %s: %s", program_name(s), end_cause_describe(ending, s));
    }
    if (s->failed_allocation_count)
        terminal_line(t, STYLE_WARNING, "  %s found no memory",
                      format_counted(s->failed_allocation_count, "allocation").text);
}

static void print_featured(const struct terminal *t, const struct launch_settings *settings,
                           const struct run_facts *facts, bool among_others)
{
    print_heading(t, facts->session, among_others);
    run_headlines_print(t, facts, wants_exit_snapshot(settings));
    if (facts->session->n_allocators) terminal_newline(t);
    session_print_allocators(t, facts->session, 2);
    session_print_warnings(t, facts->session);
}

static void print_other(const struct terminal *t, const Heapwire__Session *s)
{
    print_heading(t, s, true);
    /* The other processes of a run rightly lack the title's functions. */
    for (size_t i = 0; i < s->n_warnings; i++)
        if (!text_starts_with(s->warnings[i], HOOK_SPEC_FAILURE)) answer_print_warning(t, s->warnings[i]);
}

void run_summary_print(struct invocation *call, const struct launch_settings *settings,
                       Heapwire__Session *const *sessions, size_t count, const Heapwire__Session *featured)
{
    const struct terminal *t = &call->log;
    struct run_facts facts;
    run_facts_gather(call, featured, &facts);
    uint64_t unrecorded_count = 0;
    size_t listed = 1, unlisted = 0, incomplete = 0;
    for (size_t i = 0; i < count; i++) {
        unrecorded_count += sessions[i]->unrecorded_child_count;
        if (sessions[i]->id == featured->id) {
            print_featured(t, settings, &facts, count > 1);
        } else if (listed++ < LISTED_SESSIONS) {
            print_other(t, sessions[i]);
        } else {
            unlisted++;
            incomplete += !sessions[i]->complete;
        }
    }
    if (unlisted)
        terminal_line(t, incomplete ? STYLE_WARNING : STYLE_PLAIN,
                      "heapwire: %s, %zu incomplete (see 'heapwire sessions')",
                      format_counted(unlisted, "more session").text, incomplete);
    if (unrecorded_count)
        terminal_paragraph(t, STYLE_WARNING, 0,
                           "%s child process%s ran unrecorded. Add --children to record all children, or --only "
                           "PROGRAM to record just that one.",
                           format_count(unrecorded_count).text, unrecorded_count == 1 ? "" : "es");

    if (featured->n_allocators) terminal_newline(t);
    run_advice_print(call, &facts);
    run_facts_release(&facts);
}

void run_summary_print_nothing(const struct invocation *call, const struct launch_settings *settings,
                               const char *program)
{
    const struct terminal *t = &call->log;
    const char *capture = settings->capture ? settings->capture : getenv("HEAPWIRE_CAPTURE");
    if (capture && strcmp(capture, "none") == 0)
        terminal_paragraph(t, STYLE_PLAIN, 0,
                           "heapwire: nothing was recorded, because no 'heapwire start' came while %s waited.",
                           program);
    else if (settings->only)
        terminal_paragraph(t, STYLE_WARNING, 0,
                           "heapwire: nothing was recorded, because no process named %s reached the collector. If no "
                           "line above says why, check the name (--children records them all), that it is dynamically "
                           "linked and not setuid, and that no static wrapper clears the environment or overwrites "
                           "LD_PRELOAD.",
                           settings->only);
    else
        terminal_paragraph(
            t, STYLE_WARNING, 0,
            "heapwire: nothing was recorded, because the agent in %s began no session. If a "
            "line above names a cause, such as a wrong HEAPWIRE_ setting or a full disk, correct that. Otherwise the "
            "agent never reached the collector: the program may have failed before it was loaded, or run in a sandbox "
            "or under an interpreter "
            "that is static or setuid. Try 'heapwire run' on the title's own executable.",
            program);
}
