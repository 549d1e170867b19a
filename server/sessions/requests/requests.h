/* requests.h: answers any request. */
#ifndef HEAPWIRE_SERVER_SESSIONS_REQUESTS_REQUESTS_H
#define HEAPWIRE_SERVER_SESSIONS_REQUESTS_REQUESTS_H

#include "server/sessions/route/job.h"

/* On success the last page has gone to job->sink. On failure it has not, and the caller sends the error. */
int requests_answer(struct job *job, const Heapwire__Request *request, struct heapwire_error *err);

#endif
