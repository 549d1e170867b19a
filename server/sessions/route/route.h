/* route.h: takes a request about one session to wherever that session is now: a capture in this collector, another
 * collector, or a file. A session moves from one to the next at any moment, and the request follows it. */
#ifndef HEAPWIRE_SERVER_SESSIONS_ROUTE_ROUTE_H
#define HEAPWIRE_SERVER_SESSIONS_ROUTE_ROUTE_H

#include "server/sessions/route/session_request.h"

void route_ref_by_id(const struct registry *registry, uint64_t id, struct session_ref *out);

/* Answers to job->sink. */
int route_request(struct job *job, const struct session_ref *ref, const struct request_kind *kind,
                  const Heapwire__Request *request, struct heapwire_error *err);

/* The session as a list shows it. One that cannot be read has `problem`. *out is NULL if the file is gone, and
 * otherwise the caller releases it with heapwire__session__free_unpacked(). */
int route_summary(struct job *job, const struct session_ref *ref, Heapwire__Session **out, struct heapwire_error *err);

#endif
