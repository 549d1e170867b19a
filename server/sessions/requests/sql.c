/* Runs a client's SQL on a session. */
#include "server/sql/sql.h"
#include "server/sessions/requests/handlers.h"

static int answer(struct session_request *r, struct view *view, struct heapwire_error *err)
{
    return sql_answer(view, r->request->sql->text, &sql_default_limits, &r->job->registry->sql_usage, &r->sink, err);
}

int request_sql(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    static const struct request_kind kind = {.extent = VIEW_WITH_PLAIN_TABLES, .answer = answer};
    return lookup_and_route(job, &kind, request, err);
}
