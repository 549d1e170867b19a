/* lookup.h: finds the session that a user means, as Request.session describes. */
#ifndef HEAPWIRE_SERVER_SESSIONS_ROUTE_LOOKUP_H
#define HEAPWIRE_SERVER_SESSIONS_ROUTE_LOOKUP_H

#include "server/sessions/route/route.h"

/* "latest" is the highest id, whether or not its file can be read. */
int lookup_session(struct job *job, const char *text, struct session_ref *out, struct heapwire_error *err);

/* Looks up the request's session, and routes the request there. */
int lookup_and_route(struct job *job, const struct request_kind *kind, const Heapwire__Request *request,
                     struct heapwire_error *err);

/* Refuses a name that lookup_session() would take for something else. */
int lookup_check_name(const char *name, struct heapwire_error *err);

#endif
