/* answer.h: answers any request. */
#ifndef HEAPWIRE_SERVER_SESSIONS_ANSWER_H
#define HEAPWIRE_SERVER_SESSIONS_ANSWER_H

#include "server/sessions/job.h"

/* On success the last page has gone to job->sink. On failure it has not, and the caller sends the error. */
int answer_request(struct job *job, const Heapwire__Request *request, struct heapwire_error *err);

#endif
