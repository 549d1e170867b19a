/* route.h: takes a request about one session to wherever that session is now: a capture in this collector, another
 * collector, or a file. A session moves from one to the next at any moment, and the request follows it. */
#ifndef HEAPWIRE_SERVER_SESSIONS_ROUTE_ROUTE_H
#define HEAPWIRE_SERVER_SESSIONS_ROUTE_ROUTE_H

#include "server/sessions/route/job.h"

struct session_ref {
    uint64_t id; /* In the store, or 0 for a file that was given by its path. */
    char path[FILES_PATH_BYTES];
    char doubt[sizeof((struct heapwire_error){0}).message]; /* Why another may have been meant. Empty, or a warning for
                                                               every answer. */
};

void route_ref_by_id(const struct registry *registry, uint64_t id, struct session_ref *out);

/* Answers any request that is about one session, to job->sink. `run_ended` notes the exit status and sends nothing. */
int route_request(struct job *job, const struct session_ref *ref, const Heapwire__Request *request,
                  struct heapwire_error *err);

/* The session as a list shows it. One that cannot be read has `problem`. *out is NULL if the file is gone, and
 * otherwise the caller releases it with heapwire__session__free_unpacked(). */
int route_summary(struct job *job, const struct session_ref *ref, Heapwire__Session **out, struct heapwire_error *err);

#endif
