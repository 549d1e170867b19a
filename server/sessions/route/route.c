#include "server/sessions/route/route.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/arena.h"
#include "proto/base/error.h"
#include "proto/base/text.h"
#include "proto/os/clock.h"
#include "proto/wire/message.h"
#include "server/sessions/directory/directory.h"
#include "server/sessions/route/forward.h"
#include "server/sessions/route/live.h"
#include "server/sessions/route/stored.h"

/* Another process may hold a file for as long as it takes to recover a large session. */
enum { BUSY_PATIENCE_MS = 60000, BUSY_LIST_PATIENCE_MS = 5000 };

/* Stands before the real sink. A file that was moved or copied still has its old id inside. */
struct labeller {
    struct job *job;
    const struct session_ref *ref;
    char *path;                  /* Valid UTF-8. */
    Heapwire__Session **summary; /* If set, the session is kept here and nothing is sent. */
    struct arena arena;
};

void route_ref_by_id(const struct registry *registry, uint64_t id, struct session_ref *out)
{
    out->id = id;
    out->ambiguity[0] = '\0';
    directory_path(registry->store_dir, DIRECTORY_SESSION, id, out->path);
}

/* Points *warnings to a longer list. */
static int add_ambiguity(struct labeller *labeller, char ***warnings, size_t *count, struct heapwire_error *err)
{
    if (!*labeller->ref->ambiguity) return 0;
    char **all;
    TRY(arena_new(&labeller->arena, all, *count + 1, err));
    all[0] = (char *)labeller->ref->ambiguity;
    for (size_t i = 0; i < *count; i++) all[i + 1] = (*warnings)[i];
    *warnings = all;
    ++*count;
    return 0;
}

static int send_labelled(void *context, Heapwire__Response *page, struct heapwire_error *err)
{
    struct labeller *labeller = context;
    Heapwire__Response copy = *page;
    Heapwire__Session session, *list = &session;
    Heapwire__Status status;
    if (page->status && labeller->ref->id) {
        status = *page->status;
        status.session_id = labeller->ref->id;
        TRY(add_ambiguity(labeller, &status.warnings, &status.n_warnings, err));
        copy.status = &status;
    }
    if (page->n_sessions == 1) {
        session = *page->sessions[0];
        if (labeller->ref->id) session.id = labeller->ref->id;
        session.path = labeller->path;
        TRY(add_ambiguity(labeller, &session.warnings, &session.n_warnings, err));
        copy.sessions = &list;
    }
    if (!labeller->summary) return sink_send(&labeller->job->sink, &copy, err);
    if (page->n_sessions != 1 || *labeller->summary) return 0;
    session.n_gaps = session.n_marks = session.n_threads = session.n_modules = session.n_allocators = 0;
    *labeller->summary = message_copy(&session.base);
    return *labeller->summary ? 0 : error_no_memory(err);
}

static int pass_progress(void *context, const Heapwire__Progress *progress, struct heapwire_error *err)
{
    const struct query_sink *sink = &((struct labeller *)context)->job->sink;
    return sink->progress(sink->context, progress, err);
}

static bool is_for_list(const struct session_request *r)
{
    return r->kind->extent == VIEW_LIST_ENTRY;
}

static int answer_elsewhere(struct session_request *r, const struct contact *contact, uint64_t id, uint64_t since_ms,
                            struct heapwire_error *err)
{
    char session[24];

    Heapwire__Request request = *r->request;
    snprintf(session, sizeof session, "%" PRIu64, id);
    request.session = session;

    r->was_live = true;
    unsigned patience_ms = is_for_list(r) ? FORWARD_LIST_PATIENCE_MS : FORWARD_PATIENCE_MS;
    int rc = forward_request(r->job, contact, patience_ms, &request, &r->sink, err);
    if (rc != FORWARD_UNREACHABLE) return rc;
    if (!since_ms || clock_now_ms() - since_ms < patience_ms / 2) return ROUTE_AGAIN_LATER;
    if (is_for_list(r)) return stored_answer(r, LOCK_FOREIGN, err);
    return error_set(err, HEAPWIRE_EFAILED, "another heapwire process is recording session %" PRIu64 ", but: %s", id,
                     err->message);
}

static int follow(struct session_request *r, struct heapwire_error *err)
{
    struct job *job = r->job;
    uint64_t since_ms = 0; /* When the first attempt failed. A `wait` may have gone well for hours until then. */
    for (;;) {
        struct contact contact;
        uint64_t id = r->ref->id;
        /* The registry comes first, so that a side file that was deleted by hand does not look like a crash. */
        registry_lock(job->registry);
        bool here = registry_title_of_session(job->registry, id);
        registry_unlock(job->registry);
        enum lock_state state = here ? LOCK_PUBLISHED : lock_file_look(r->ref->path, &contact, &id);

        int rc = ROUTE_AGAIN_LATER;
        if (here || (state == LOCK_PUBLISHED && strcmp(contact.token, job->registry->contact.token) == 0))
            rc = live_answer(r, id, err);
        else if (state == LOCK_PUBLISHED && !job->forwarded)
            rc = answer_elsewhere(r, &contact, id, since_ms, err);
        else if (state != LOCK_PUBLISHED && state != LOCK_BUSY)
            rc = stored_answer(r, state, err);
        if (rc <= 0) return rc;
        if (rc == ROUTE_AGAIN) continue;

        if (!since_ms) since_ms = clock_now_ms();
        if (clock_now_ms() - since_ms > (is_for_list(r) ? BUSY_LIST_PATIENCE_MS : BUSY_PATIENCE_MS))
            return error_set(err, HEAPWIRE_EFAILED, "another process keeps %s locked", r->ref->path);
        TRY(job_back_off(job, since_ms, "waiting for the session's file", err));
    }
}

/* In a list, a session's failure is only its own. It is the job's if the job is to end anyway, or lacks memory. */
static int send_problem(struct labeller *labeller, struct heapwire_error *err)
{
    if (error_is_no_memory(err)) return err->code;
    struct heapwire_error problem = *err;
    Heapwire__Session session = HEAPWIRE__SESSION__INIT, *list = &session;
    Heapwire__Response page = HEAPWIRE__RESPONSE__INIT;
    int rc = labeller->job->waiting(labeller->job->sink.context, NULL, err);
    if (rc < 0 || problem.code == HEAPWIRE_ENOTFOUND) return rc;
    session.problem = message_make_error(&problem).message;
    page.n_sessions = 1;
    page.sessions = &list;
    return send_labelled(labeller, &page, err);
}

static int route(struct job *job, const struct session_ref *ref, const struct request_kind *kind,
                 const Heapwire__Request *request, Heapwire__Session **summary, struct heapwire_error *err)
{
    struct labeller labeller = {.job = job, .ref = ref, .summary = summary};
    labeller.path = text_to_utf8(ref->path, strlen(ref->path));
    if (!labeller.path) return error_no_memory(err);
    struct session_request r = {
        .job = job, .ref = ref, .kind = kind, .request = request, .was_live = kind->has_begun_session};
    r.sink = (struct query_sink){send_labelled, pass_progress, &labeller};
    int rc = follow(&r, err);
    if (rc < 0 && summary) rc = *summary ? 0 : send_problem(&labeller, err);
    free(labeller.path);
    arena_free(&labeller.arena);
    return rc;
}

int route_request(struct job *job, const struct session_ref *ref, const struct request_kind *kind,
                  const Heapwire__Request *request, struct heapwire_error *err)
{
    return route(job, ref, kind, request, NULL, err);
}

static int send_list_entry(struct session_request *r, struct view *view, struct heapwire_error *err)
{
    return session_request_send(r, view->session, err);
}

int route_summary(struct job *job, const struct session_ref *ref, Heapwire__Session **out, struct heapwire_error *err)
{
    static const struct request_kind list_entry = {.extent = VIEW_LIST_ENTRY, .answer = send_list_entry};
    *out = NULL;
    return route(job, ref, &list_entry, &session_request_info, out, err);
}
