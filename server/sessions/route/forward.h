/* forward.h: passes a request to another collector on the same store, and its answer back. */
#ifndef HEAPWIRE_SERVER_SESSIONS_ROUTE_FORWARD_H
#define HEAPWIRE_SERVER_SESSIONS_ROUTE_FORWARD_H

#include "server/sessions/route/job.h"

/* Not a failure of the request: the collector could not be reached, went away or no longer has the session, err says
 * how, and the sink has had no page. So the request can still be answered in another way. */
enum { FORWARD_UNREACHABLE = 1 };

/* How long another collector has to accept a request: for an answer that needs it, and for its part of a list. */
enum { FORWARD_PATIENCE_MS = 5000, FORWARD_LIST_PATIENCE_MS = 1000 };

int forward_request(struct job *job, const struct contact *contact, unsigned patience_ms,
                    const Heapwire__Request *request, const struct query_sink *sink, struct heapwire_error *err);

#endif
