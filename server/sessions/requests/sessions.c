#include "server/sessions/requests/sessions.h"

#include <stdlib.h>
#include <string.h>

#include "server/sessions/directory/directory.h"
#include "server/sessions/requests/handlers.h"

static int send_session(struct job *job, Heapwire__Session *session, struct heapwire_error *err)
{
    Heapwire__Response page = HEAPWIRE__RESPONSE__INIT;
    page.last = !session;
    page.n_sessions = session ? 1 : 0;
    page.sessions = &session;
    return sink_send(&job->sink, &page, err);
}

int sessions_list(struct job *job, uint64_t first_id, const char *run_id, struct heapwire_error *err)
{
    struct id_list list;
    int rc = directory_list(job->registry->store_dir, DIRECTORY_SESSION, &list, err);
    for (size_t i = 0; rc == 0 && i < list.count; i++) {
        if (list.ids[i] < first_id) continue;
        struct session_ref ref;
        Heapwire__Session *session;
        route_ref_by_id(job->registry, list.ids[i], &ref);
        rc = route_summary(job, &ref, &session, err);
        if (rc < 0 || !session) continue;
        if (!run_id || strcmp(session->run_id, run_id) == 0) rc = send_session(job, session, err);
        heapwire__session__free_unpacked(session, NULL);
        if (rc == 0) rc = sink_progress(&job->sink, "reading sessions", i, list.count, err);
    }
    free(list.ids);
    return rc < 0 ? rc : send_session(job, NULL, err);
}

int request_sessions(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    (void)request;
    return sessions_list(job, 0, NULL, err);
}
