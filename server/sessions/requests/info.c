/* Describes a session, which on a live one seldom needs its blocks or its symbols. */
#include "server/sessions/requests/handlers.h"

int request_info(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    static const struct request_kind kind = {.extent = VIEW_DESCRIPTION};
    return lookup_and_route(job, &kind, request, err);
}
