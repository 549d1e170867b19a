/* wait.h: answers a WaitQuery that has a timeout. */
#ifndef HEAPWIRE_SERVER_SESSIONS_REQUESTS_WAIT_H
#define HEAPWIRE_SERVER_SESSIONS_REQUESTS_WAIT_H

#include "server/sessions/route/job.h"

int wait_with_timeout(struct job *job, const Heapwire__Request *request, struct heapwire_error *err);

#endif
