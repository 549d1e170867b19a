#include "server/sessions/route/session_request.h"

#include "server/query/query.h"

static Heapwire__InfoQuery info = HEAPWIRE__INFO_QUERY__INIT;

const Heapwire__Request session_request_info = {.base = PROTOBUF_C_MESSAGE_INIT(&heapwire__request__descriptor),
                                                .query_case = HEAPWIRE__REQUEST__QUERY_INFO,
                                                .info = &info};

int session_request_answer(struct session_request *r, struct view *view, struct heapwire_error *err)
{
    return r->kind->answer ? r->kind->answer(r, view, err) : query_answer(view, r->request, &r->sink, err);
}

int session_request_describe(struct session_request *r, struct view *view, struct heapwire_error *err)
{
    return query_answer(view, &session_request_info, &r->sink, err);
}

int session_request_send(struct session_request *r, Heapwire__Session session, struct heapwire_error *err)
{
    Heapwire__Session *list = &session;
    Heapwire__Response page = HEAPWIRE__RESPONSE__INIT;
    page.last = true;
    page.n_sessions = 1;
    page.sessions = &list;
    return sink_send(&r->sink, &page, err);
}
