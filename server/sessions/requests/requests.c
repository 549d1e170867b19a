#include "server/sessions/requests/requests.h"
#include "server/ingest/capture.h"

#include <stdlib.h>
#include <string.h>

#include "proto/base/text.h"
#include "proto/os/clock.h"
#include "proto/wire/message.h"
#include "proto/wire/wire.h"
#include "server/sessions/directory/directory.h"
#include "server/sessions/requests/wait.h"
#include "server/sessions/route/lookup.h"
#include "server/sessions/route/roster.h"

/* A process that has ended sent its Hello long ago, so the loop needs only a moment to read it. */
enum { STRANGER_PATIENCE_MS = 100 };

static int send_session(struct job *job, Heapwire__Session *session, struct heapwire_error *err)
{
    Heapwire__Response page = HEAPWIRE__RESPONSE__INIT;
    page.last = !session;
    page.n_sessions = session ? 1 : 0;
    page.sessions = &session;
    return job->sink.send(job->sink.context, &page, err);
}

/* Lists the sessions from first_id on, and only those of one run unless run_id is NULL. */
static int list_sessions(struct job *job, uint64_t first_id, const char *run_id, struct heapwire_error *err)
{
    struct id_list list;
    int rc = directory_list(job->registry->store_dir, DIRECTORY_SESSION, &list, err);
    Heapwire__Progress progress = HEAPWIRE__PROGRESS__INIT;
    progress.activity = "reading sessions";
    for (progress.total = list.count; rc == 0 && progress.done < list.count; progress.done++) {
        if (list.ids[progress.done] < first_id) continue;
        struct session_ref ref;
        Heapwire__Session *session;
        route_ref_by_id(job->registry, list.ids[progress.done], &ref);
        rc = route_summary(job, &ref, &session, err);
        if (rc < 0 || !session) continue;
        if (!run_id || strcmp(session->run_id, run_id) == 0) rc = send_session(job, session, err);
        heapwire__session__free_unpacked(session, NULL);
        if (rc == 0) rc = job->sink.progress(job->sink.context, &progress, err);
    }
    free(list.ids);
    return rc < 0 ? rc : send_session(job, NULL, err);
}

/* True while data of the process, or of a child that has gone too, has yet to be stored. Needs the mutex. */
static bool run_is_draining(const struct registry *registry, const Heapwire__RunEndedQuery *run)
{
    bool draining = false;
    for (struct title *title = registry->titles; title; title = title->next) {
        if (strcmp(title->process->run_id, run->run_id) != 0) continue;
        /* A child that inherited the socket would keep it open. */
        if (title->process->process_id == run->process_id) title->link.expect_end(title->link.context);
        draining |= title->leaving || title->process->process_id == run->process_id;
    }
    return draining;
}

static bool same_status(const Heapwire__ExitStatus *a, const Heapwire__ExitStatus *b)
{
    if (!a || a->how_case != b->how_case) return false;
    return a->how_case == HEAPWIRE__EXIT_STATUS__HOW_SIGNAL ? a->signal == b->signal : a->exit_code == b->exit_code;
}

/* The status belongs to the process's last session. Those before it ended for other reasons. */
static int note_exit(struct job *job, uint64_t first_id, const Heapwire__Request *request, struct heapwire_error *err)
{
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
            route_request(job, &ref, request, &failure) < 0)
            log_line(&job->registry->log, "cannot note how the title ended: %s", failure.message);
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

static int run_ended(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    struct registry *registry = job->registry;
    const Heapwire__RunEndedQuery *run = request->run_ended;
    if (!*run->run_id) return error_set(err, HEAPWIRE_EINVALID, "run_ended needs a run id");
    int rc = 0;
    uint64_t since_ms = clock_now_ms();
    char download[SYMBOLS_ACTIVITY_BYTES];
    registry_lock(registry);
    while (rc == 0 && (run_is_draining(registry, run) ||
                       (registry->stranger_count && clock_now_ms() - since_ms < STRANGER_PATIENCE_MS)))
        rc = job_await_change(job, describe_draining(registry, run, download), err);
    uint64_t first_id = registry->first_run_session_id == UINT64_MAX ? 0 : registry->first_run_session_id;
    registry_unlock(registry);
    if (rc == 0) rc = note_exit(job, first_id, request, err);
    return rc < 0 ? rc : list_sessions(job, first_id, run->run_id, err);
}

static int about_session(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    struct session_ref ref;
    int rc = lookup_session(job, request->session, &ref, err);
    if (rc < 0) return rc;
    if (*ref.doubt && request->query_case == HEAPWIRE__REQUEST__QUERY_REMOVE)
        return error_set(err, HEAPWIRE_EFAILED, "give an id to delete, because %s", ref.doubt);
    return route_request(job, &ref, request, err);
}

static int rename_session(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    Heapwire__RenameQuery query = *request->rename;
    Heapwire__Request valid = *request;
    valid.rename = &query;
    query.name = text_to_utf8(query.name, strlen(query.name));
    int rc = query.name ? lookup_check_name(query.name, err) : error_no_memory(err);
    if (rc == 0) rc = about_session(job, &valid, err);
    free(query.name);
    return rc;
}

int answer_request(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    int rc = message_refuse_unknown(&request->base, err);
    if (rc < 0) return rc;
    switch (request->query_case) {
    case HEAPWIRE__REQUEST__QUERY__NOT_SET: return error_set(err, HEAPWIRE_EINVALID, "the request has no query");
    case HEAPWIRE__REQUEST__QUERY_SESSIONS: return list_sessions(job, 0, NULL, err);
    case HEAPWIRE__REQUEST__QUERY_RUN_ENDED: return run_ended(job, request, err);
    case HEAPWIRE__REQUEST__QUERY_TITLES: return titles_list(job, err);
    case HEAPWIRE__REQUEST__QUERY_START: return titles_start(job, request, err);
    case HEAPWIRE__REQUEST__QUERY_RENAME: return rename_session(job, request, err);
    case HEAPWIRE__REQUEST__QUERY_WAIT:
        return request->wait->timeout_ns ? wait_with_timeout(job, request, err) : about_session(job, request, err);
    case HEAPWIRE__REQUEST__QUERY_MARK:
        if (!*request->mark->name) return error_set(err, HEAPWIRE_EINVALID, "a mark's name cannot be empty");
        if (strlen(request->mark->name) > WIRE_MAX_NAME_BYTES)
            return error_set(err, HEAPWIRE_ELIMIT, "a name may have at most %d bytes", WIRE_MAX_NAME_BYTES);
        return about_session(job, request, err);
    default: return about_session(job, request, err);
    }
}
