/* failures.h: lists failed allocations, also for a session's description. */
#ifndef HEAPWIRE_SERVER_QUERY_ANSWERS_FAILURES_H
#define HEAPWIRE_SERVER_QUERY_ANSWERS_FAILURES_H

#include "server/query/engine/answer.h"

int failures_list(struct answer *a, bool selected_only);

#endif
