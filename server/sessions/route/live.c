/* live.c: requests about a session that this collector is recording. */
#include <inttypes.h>
#include <string.h>

#include "proto/base/error.h"
#include "proto/os/clock.h"
#include "server/ingest/capture.h"
#include "server/sessions/route/roster.h"
#include "server/sessions/route/session_request.h"

/* The next three need the registry's mutex. */

static int await_end(struct job *job, uint64_t id, struct heapwire_error *err)
{
    int rc = 0;
    for (struct title *title; rc == 0 && (title = registry_title_of_session(job->registry, id));) {
        char download[SYMBOLS_ACTIVITY_BYTES];
        bool downloads = title->capture && capture_describe_download(title->capture, download);
        rc = job->deadline_ms && clock_now_ms() >= job->deadline_ms
                 ? error_set(err, HEAPWIRE_EFAILED, "session %" PRIu64 " has not ended within the timeout", id)
                 : job_await_change(job, downloads ? download : "waiting for the session to end", err);
    }
    return registry_title_of_session(job->registry, id) ? rc : VISIT_AGAIN;
}

static int stop(struct job *job, struct title *title, struct heapwire_error *err)
{
    Heapwire__AgentCommand command = HEAPWIRE__AGENT_COMMAND__INIT;
    command.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_STOP;
    command.stop = true;
    title->link.command(title->link.context, &command);
    return await_end(job, title->session_id, err);
}

static int mark(struct job *job, struct title *title, char *name, struct heapwire_error *err)
{
    Heapwire__AgentCommand command = HEAPWIRE__AGENT_COMMAND__INIT;
    command.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_MARK;
    command.mark = (ProtobufCBinaryData){strlen(name), (uint8_t *)name};
    uint64_t session_id;
    return titles_command(job, title, &command, name, &session_id, err);
}

/* Lists what can do with less, so that a new kind of query is right by default. */
static bool reads_events(const Heapwire__Request *request)
{
    switch (request->query_case) {
    case HEAPWIRE__REQUEST__QUERY_SESSIONS:
    case HEAPWIRE__REQUEST__QUERY_INFO:
    case HEAPWIRE__REQUEST__QUERY_RENAME:
    case HEAPWIRE__REQUEST__QUERY_START: return false;
    default: return true;
    }
}

/* A description that has failed allocations needs their stacks, and so the whole view. */
static int view_for(const struct visit *visit, struct capture *capture, struct view **out, struct heapwire_error *err)
{
    const Heapwire__Request *request = visit->request;
    const struct job *job = visit->job;
    if (reads_events(request)) TRY(capture_await_symbols(capture, job->waiting, job->sink.context, err));
    if (request->query_case == HEAPWIRE__REQUEST__QUERY_SQL || request->query_case == HEAPWIRE__REQUEST__QUERY_COPY)
        return capture_snapshot(capture, out, err);
    if (reads_events(request)) return capture_view(capture, out, err);
    int rc = capture_peek(capture, out, err);
    if (rc < 0 || request->query_case == HEAPWIRE__REQUEST__QUERY_SESSIONS ||
        !view_summary(*out)->failed_allocation_count)
        return rc;
    view_close(*out);
    *out = NULL;
    TRY(capture_await_symbols(capture, job->waiting, job->sink.context, err));
    return capture_view(capture, out, err);
}

/* Stands before the visit's sink, so that no page leaves that was read from an outdated view. */
struct guard {
    const struct query_sink *sink;
    const struct view *view;
    bool has_sent, has_sent_last;
};

static int refuse_outdated(struct heapwire_error *err)
{
    return error_set(err, HEAPWIRE_EFAILED,
                     "the session could not be stored any further and lost its last events while this answer was being "
                     "read: ask again");
}

static int send_guarded(void *context, Heapwire__Response *page, struct heapwire_error *err)
{
    struct guard *guard = context;
    if (view_is_outdated(guard->view)) return refuse_outdated(err);
    guard->has_sent = true;
    guard->has_sent_last = page->last;
    return guard->sink->send(guard->sink->context, page, err);
}

static int pass_progress(void *context, const Heapwire__Progress *progress, struct heapwire_error *err)
{
    const struct query_sink *sink = ((struct guard *)context)->sink;
    return sink->progress(sink->context, progress, err);
}

static int answer_guarded(const struct visit *visit, struct view *view, struct heapwire_error *err)
{
    struct guard guard = {.sink = &visit->sink, .view = view};
    struct visit guarded = *visit;
    guarded.sink = (struct query_sink){send_guarded, pass_progress, &guard};
    int rc = visit_answer(&guarded, view, err);
    if (rc == 0 || guard.has_sent_last || !view_is_outdated(view)) return rc;
    return guard.has_sent ? refuse_outdated(err) : VISIT_AGAIN_LATER;
}

/* Keeps the capture from being closed only while the view is made, so that a slow reader holds up no recorder. */
static int answer(struct visit *visit, uint64_t id, struct heapwire_error *err)
{
    struct registry *registry = visit->job->registry;
    registry_lock(registry);
    struct title *title = registry_title_of_session(registry, id);
    struct capture *capture = title ? title->capture : NULL;
    if (!capture) {
        int rc = await_end(visit->job, id, err);
        registry_unlock(registry);
        return rc;
    }
    title->borrower_count++;
    registry_unlock(registry);

    struct view *view = NULL;
    int rc = 0;
    if (visit->request->query_case == HEAPWIRE__REQUEST__QUERY_RENAME)
        rc = capture_rename(capture, visit->request->rename->name, err);
    if (rc == 0) rc = view_for(visit, capture, &view, err);
    bool file_will_answer = rc < 0 && capture_has_failed(capture);
    registry_lock(registry);
    title->borrower_count--;
    uv_cond_broadcast(&registry->changed);
    if (file_will_answer) rc = await_end(visit->job, id, err);
    registry_unlock(registry);

    if (rc == 0) rc = answer_guarded(visit, view, err);
    view_close(view);
    return rc;
}

/* Carries out what the request asks of the title. Needs the registry's mutex. */
static int act(struct visit *visit, struct title *title, struct heapwire_error *err)
{
    struct job *job = visit->job;
    switch (visit->request->query_case) {
    case HEAPWIRE__REQUEST__QUERY_WAIT:
    case HEAPWIRE__REQUEST__QUERY_RUN_ENDED: return await_end(job, title->session_id, err);
    case HEAPWIRE__REQUEST__QUERY_STOP: return stop(job, title, err);
    case HEAPWIRE__REQUEST__QUERY_MARK: return mark(job, title, visit->request->mark->name, err);
    case HEAPWIRE__REQUEST__QUERY_SYMBOLIZE:
    case HEAPWIRE__REQUEST__QUERY_REMOVE:
        if (title->leaving || !title->capture) return await_end(job, title->session_id, err);
        return error_set(err, HEAPWIRE_EFAILED, "session %" PRIu64 " is live; end it first: heapwire stop %" PRIu64,
                         title->session_id, title->session_id);
    default: return 0;
    }
}

int visit_live(struct visit *visit, uint64_t session_id, struct heapwire_error *err)
{
    struct registry *registry = visit->job->registry;
    visit->was_live = true;
    registry_lock(registry);
    struct title *title = registry_title_of_session(registry, session_id);
    int rc = title ? act(visit, title, err) : VISIT_AGAIN_LATER;
    registry_unlock(registry);
    if (rc != 0) return rc;

    /* The mark is in, and must not be made again or refused if the session ends before it has been described. */
    static const Heapwire__InfoQuery info = HEAPWIRE__INFO_QUERY__INIT;
    if (visit->request->query_case == HEAPWIRE__REQUEST__QUERY_MARK) {
        heapwire__request__init(&visit->rest);
        visit->rest.query_case = HEAPWIRE__REQUEST__QUERY_INFO;
        visit->rest.info = (Heapwire__InfoQuery *)&info;
        visit->request = &visit->rest;
    }
    return answer(visit, session_id, err);
}
