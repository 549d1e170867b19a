/* A launcher's word that its process has ended: waits for the last events, notes the exit status, and lists the run. */
#include <stdlib.h>
#include <string.h>

#include "proto/os/clock.h"
#include "server/ingest/write/session_row.h"
#include "server/sessions/directory/directory.h"
#include "server/sessions/requests/handlers.h"
#include "server/sessions/requests/sessions.h"
#include "server/sessions/route/live.h"

/* A process that has ended sent its Hello long ago, so the loop needs only a moment to read it. */
enum { HANDSHAKE_PATIENCE_MS = 100 };

/* True while data of the process, or of a child that has gone too, has yet to be stored. Needs the mutex. */
static bool run_is_draining(struct registry *registry, const Heapwire__RunEndedQuery *run)
{
    bool draining = false;
    for (struct title *title = registry->titles; title; title = title->next) {
        if (strcmp(title->process->run_id, run->run_id) != 0) continue;
        bool is_dead = title->process->process_id == run->process_id;
        /* A child that inherited the socket would keep it open. */
        if (is_dead) title->link.expect_end(title->link.context);
        if (is_dead && !title->is_dead) uv_cond_broadcast(&registry->changed);
        title->is_dead |= is_dead;
        draining |= title->leaving || is_dead;
    }
    return draining;
}

static bool same_status(const Heapwire__ExitStatus *a, const Heapwire__ExitStatus *b)
{
    if (!a || a->how_case != b->how_case) return false;
    return a->how_case == HEAPWIRE__EXIT_STATUS__HOW_SIGNAL ? a->signal == b->signal : a->exit_code == b->exit_code;
}

static int write_exit(struct session_request *r, struct view **view, struct heapwire_error *err)
{
    view_close(*view);
    *view = NULL;
    struct store *s;
    TRY(store_open(r->ref->path, STORE_WRITE, &s, err));
    int rc = session_row_set_exit(s, r->request->run_ended->status, err);
    store_release(s);
    return rc;
}

/* The status belongs to the process's last session. Those before it ended for other reasons. */
static int note_exit(struct job *job, uint64_t first_id, const Heapwire__Request *request, struct heapwire_error *err)
{
    static const struct request_kind kind = {.on_title = live_await_end, .on_file = write_exit, .locks_file = true};
    const Heapwire__RunEndedQuery *run = request->run_ended;
    if (!run->status || !run->status->how_case) return 0;
    struct id_list list;
    int rc = directory_list(job->registry->store_dir, DIRECTORY_SESSION, &list, err);
    bool found = false;
    for (size_t i = list.count; rc == 0 && !found && i-- > 0 && list.ids[i] >= first_id;) {
        struct session_ref ref;
        struct heapwire_error failure;
        Heapwire__Session *session;
        route_ref_by_id(job->registry, list.ids[i], &ref);
        rc = route_summary(job, &ref, &session, err);
        if (rc < 0 || !session) continue;
        found = session->process_id == run->process_id && strcmp(session->run_id, run->run_id) == 0;
        /* The sessions are worth listing even if the disk has no room for this. */
        if (found && !session->live && !same_status(session->exit_status, run->status) &&
            route_request(job, &ref, &kind, request, &failure) < 0) {
            log_line(&job->registry->log, "cannot note how the title ended: %s", failure.message);
            if (error_is_no_memory(&failure)) rc = error_no_memory(err);
        }
        heapwire__session__free_unpacked(session, NULL);
    }
    free(list.ids);
    return rc;
}

static const char *describe_draining(const struct registry *registry, const Heapwire__RunEndedQuery *run,
                                     char download[SYMBOLS_ACTIVITY_BYTES])
{
    for (const struct title *title = registry->titles; title; title = title->next)
        if (title->capture && strcmp(title->process->run_id, run->run_id) == 0 &&
            capture_describe_download(title->capture, download))
            return download;
    return "storing the last events";
}

int request_run_ended(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    struct registry *registry = job->registry;
    const Heapwire__RunEndedQuery *run = request->run_ended;
    if (!*run->run_id) return error_set(err, HEAPWIRE_EINVALID, "run_ended needs a run id");
    int rc = 0;
    uint64_t since_ms = clock_now_ms();
    char download[SYMBOLS_ACTIVITY_BYTES];
    registry_lock(registry);
    while (rc == 0 && (run_is_draining(registry, run) ||
                       (registry->handshake_count && clock_now_ms() - since_ms < HANDSHAKE_PATIENCE_MS)))
        rc = job_await_change(job, describe_draining(registry, run, download), err);
    uint64_t first_id = registry->first_run_session_id == UINT64_MAX ? 0 : registry->first_run_session_id;
    registry_unlock(registry);
    if (rc == 0) rc = note_exit(job, first_id, request, err);
    return rc < 0 ? rc : sessions_list(job, first_id, run->run_id, err);
}
