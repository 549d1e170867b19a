/* roster.h: lists and drives the titles that are connected to any collector on the store. */
#ifndef HEAPWIRE_SERVER_SESSIONS_ROUTE_ROSTER_H
#define HEAPWIRE_SERVER_SESSIONS_ROUTE_ROSTER_H

#include "server/sessions/route/job.h"

/* Each answers its request to job->sink. */
int titles_list(struct job *job, struct heapwire_error *err);
int titles_start(struct job *job, const Heapwire__Request *request, struct heapwire_error *err);

/* Sends a command to a title of this collector, and waits until the mark of that name, or with NULL a new capture, has
 * arrived. Needs the registry's mutex but lets go of it meanwhile, so the title may be gone on return. */
int titles_command(struct job *job, struct title *title, const Heapwire__AgentCommand *command, const char *mark,
                   uint64_t *session_id, struct heapwire_error *err);

#endif
