#include "tools/cli/recording/run_end.h"

#include "proto/os/clock.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/session/program.h"
#include "tools/cli/invocation/connection.h"

enum {
    PATIENCE_MS = 30000,
    IMPATIENCE_MS = 1000,
    NEXT_TITLE_MS = 1000, /* Short, since a wrapper may leave a service running that is never recorded. */
    FIRST_TITLE_MS = 10000,
    POLL_MS = 20,
};

struct ending {
    struct invocation *call;
    const struct launch_settings *settings;
    const struct process_end *end;
    const struct process_inheritance *inheritance;
    const Heapwire__Response *answer;
    bool has_orphans; /* Just before the answer was asked for. If not, no session is missing from it. */
    bool awaits_title, interrupted;
};

static int ask(struct ending *e)
{
    Heapwire__ExitStatus status = HEAPWIRE__EXIT_STATUS__INIT;
    if (e->end->signal) {
        status.how_case = HEAPWIRE__EXIT_STATUS__HOW_SIGNAL;
        status.signal = (uint32_t)e->end->signal;
    } else {
        status.how_case = HEAPWIRE__EXIT_STATUS__HOW_EXIT_CODE;
        status.exit_code = e->end->status;
    }
    Heapwire__RunEndedQuery query = HEAPWIRE__RUN_ENDED_QUERY__INIT;
    query.run_id = (char *)e->settings->run_id;
    query.process_id = (uint64_t)e->end->pid;
    query.status = &status;
    e->has_orphans = process_reap_orphans();
    return connection_ask(e->call, &query.base, &e->answer);
}

static const Heapwire__Session *find_live(const Heapwire__Response *answer, uint64_t except_id)
{
    for (size_t i = 0; i < answer->n_sessions; i++)
        if (answer->sessions[i]->live && answer->sessions[i]->id != except_id) return answer->sessions[i];
    return NULL;
}

static int await_session(struct ending *e, const Heapwire__Session *s)
{
    terminal_line(&e->call->log, STYLE_PLAIN, "heapwire: waiting for %s (process %s), which is still running",
                  program_name(s), format_id(s->process_id).text);
    e->awaits_title = true;
    Heapwire__WaitQuery query = HEAPWIRE__WAIT_QUERY__INIT;
    return connection_ask_by_id(e->call, s->id, &query.base, &s);
}

/* No process of the run is left. A collector on another machine cannot see that, and would wait for this one. */
static int report_death(struct ending *e, const Heapwire__Session *s)
{
    Heapwire__RunEndedQuery query = HEAPWIRE__RUN_ENDED_QUERY__INIT;
    query.run_id = (char *)e->settings->run_id;
    query.process_id = s->process_id;
    return connection_ask(e->call, &query.base, &e->answer);
}

/* A wrapper may leave the title in the background, perhaps before it has connected or while it is between two images.
 * Its recording would end with this process's collector. */
static int await_orphans(struct ending *e)
{
    uint64_t since_ms = clock_now_ms(), awaited_id = 0;
    for (bool told = false;;) {
        const Heapwire__Session *live = find_live(e->answer, awaited_id);
        if (live) {
            awaited_id = live->id;
            TRY(e->has_orphans ? await_session(e, live) : report_death(e, live));
            since_ms = clock_now_ms();
        } else {
            uint64_t waited_ms = clock_now_ms() - since_ms;
            bool is_over = waited_ms >= (e->answer->n_sessions ? NEXT_TITLE_MS : FIRST_TITLE_MS);
            if (!e->has_orphans || is_over || process_was_interrupted(e->inheritance)) return 0;
            if (waited_ms >= NEXT_TITLE_MS && !told) {
                terminal_paragraph(&e->call->log, STYLE_PLAIN, 0,
                                   "heapwire: the wrapper left processes running, so the title gets %d s to start. If "
                                   "it needs longer, make the wrapper wait for it.",
                                   FIRST_TITLE_MS / 1000);
                told = true;
            }
            uv_sleep(POLL_MS);
        }
        TRY(ask(e));
    }
}

/* A second Ctrl-C from an impatient hand must not cost the summary, so one counts only once the wait is noticeable. */
static int watch(void *context, struct progress_wait wait, struct heapwire_error *err)
{
    struct ending *e = context;
    process_reap_orphans(); /* The title may be waiting for one of them to be gone. */
    e->interrupted = (wait.total_ms >= IMPATIENCE_MS || e->awaits_title) && process_was_interrupted(e->inheritance);
    if (e->interrupted) return error_set(err, HEAPWIRE_EFAILED, "interrupted");
    if (connection_remote_address(e->call) && !e->awaits_title && wait.silent_ms >= PATIENCE_MS)
        return error_set(err, HEAPWIRE_EFAILED, "the collector has not answered for %d s", PATIENCE_MS / 1000);
    return 0;
}

int run_end_await(struct invocation *call, const struct launch_settings *settings, const struct process_end *end,
                  const struct process_inheritance *inheritance, const Heapwire__Response **out)
{
    struct ending e = {.call = call, .settings = settings, .end = end, .inheritance = inheritance};
    connection_watch(call, watch, &e);
    int rc = ask(&e);
    if (rc == 0 && launch_records_descendants(settings)) rc = await_orphans(&e);
    connection_watch(call, NULL, NULL);
    *out = e.answer;
    return e.interrupted ? error_set(call->err, HEAPWIRE_EFAILED, "the wait for its end was interrupted") : rc;
}

int run_end_await_attached(struct invocation *call, const struct launch_settings *settings, uint64_t ended_process_id,
                           uint64_t session_id, const struct process_inheritance *inheritance,
                           const Heapwire__Session **out)
{
    struct ending e = {.call = call, .inheritance = inheritance};
    /* A child that has inherited the title's socket would keep the session open. Only a parent learns the status. */
    Heapwire__RunEndedQuery ended = HEAPWIRE__RUN_ENDED_QUERY__INIT;
    ended.run_id = (char *)settings->run_id;
    ended.process_id = ended_process_id;
    Heapwire__WaitQuery wait = HEAPWIRE__WAIT_QUERY__INIT;
    connection_watch(call, watch, &e);
    int rc = ended_process_id ? connection_ask(call, &ended.base, &e.answer) : 0;
    if (rc == 0) rc = connection_ask_by_id(call, session_id, &wait.base, out);
    connection_watch(call, NULL, NULL);
    return e.interrupted ? error_set(call->err, HEAPWIRE_EFAILED, "the wait for the session's end was interrupted")
                         : rc;
}
