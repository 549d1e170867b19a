/* process_counters.h: the part of `counters` that is about the whole process, from the agent's samples. */
#ifndef HEAPWIRE_SERVER_QUERY_ANSWERS_PROCESS_COUNTERS_H
#define HEAPWIRE_SERVER_QUERY_ANSWERS_PROCESS_COUNTERS_H

#include "server/query/engine/answer.h"

int answer_process_counters(struct answer *a, size_t bucket_count); /* Once status.bucket_ns is set. */

#endif
