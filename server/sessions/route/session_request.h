/* session_request.h: one request about one session, as route.c hands it to live.c or stored.c. */
#ifndef HEAPWIRE_SERVER_SESSIONS_ROUTE_SESSION_REQUEST_H
#define HEAPWIRE_SERVER_SESSIONS_ROUTE_SESSION_REQUEST_H

#include "server/sessions/route/route.h"
#include "server/sql/sql.h"

struct visit {
    struct job *job;
    const struct session_ref *ref;
    const Heapwire__Request *request; /* `sessions` asks for this session's summary alone. */
    struct query_sink sink;
    bool was_live;          /* The session was seen live during this request. */
    Heapwire__Request rest; /* Room for what is left of a request that has been partly carried out. */
};

/* Besides 0 and failures: nothing has been sent, and the session must be looked for again. */
enum { VISIT_AGAIN = 1, VISIT_AGAIN_LATER = 2 };

int visit_copy(const struct visit *visit, struct view *view, struct heapwire_error *err);

/* A store_progress_fn whose context is a query_sink. */
int visit_report_copying(void *context, uint64_t done, uint64_t total, struct heapwire_error *err);

/* Answers the request from a view. */
static inline int visit_answer(const struct visit *visit, struct view *view, struct heapwire_error *err)
{
    if (visit->request->query_case == HEAPWIRE__REQUEST__QUERY_SQL)
        return sql_answer(view, visit->request->sql->text, &sql_default_limits, &visit->sink, err);
    if (visit->request->query_case == HEAPWIRE__REQUEST__QUERY_COPY) return visit_copy(visit, view, err);
    if (visit->request->query_case != HEAPWIRE__REQUEST__QUERY_SESSIONS)
        return query_answer(view, visit->request, &visit->sink, err);
    Heapwire__Session summary = *view_summary(view), *list = &summary;
    Heapwire__Response page = HEAPWIRE__RESPONSE__INIT;
    page.last = true;
    page.n_sessions = 1;
    page.sessions = &list;
    return visit->sink.send(visit->sink.context, &page, err);
}

/* For a session whose claim this collector has. */
int visit_live(struct visit *visit, uint64_t session_id, struct heapwire_error *err);

/* For a session that nobody was writing when its claim was found in that state. */
int visit_stored(struct visit *visit, enum claim_state state, struct heapwire_error *err);

#endif
