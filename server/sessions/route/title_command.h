/* title_command.h: has a title of this collector carry out a command, and waits until it has. */
#ifndef HEAPWIRE_SERVER_SESSIONS_ROUTE_TITLE_COMMAND_H
#define HEAPWIRE_SERVER_SESSIONS_ROUTE_TITLE_COMMAND_H

#include "server/sessions/route/job.h"

/* Waits until the mark of that name, or with NULL a new capture, has arrived. Needs the registry's mutex but lets go of
 * it meanwhile, so the title may be gone on return. */
int title_command(struct job *job, struct title *title, const Heapwire__AgentCommand *command, const char *mark,
                  uint64_t *session_id, struct heapwire_error *err);

#endif
