/* sessions.h: lists the store's sessions. */
#ifndef HEAPWIRE_SERVER_SESSIONS_REQUESTS_SESSIONS_H
#define HEAPWIRE_SERVER_SESSIONS_REQUESTS_SESSIONS_H

#include "server/sessions/route/job.h"

/* Those from first_id on, and only those of one run unless run_id is NULL. */
int sessions_list(struct job *job, uint64_t first_id, const char *run_id, struct heapwire_error *err);

#endif
