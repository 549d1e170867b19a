/* drain.h: the sender's end of the lanes. It finds the time up to which all threads' events are at hand. */
#ifndef HEAPWIRE_AGENT_DRAIN_H
#define HEAPWIRE_AGENT_DRAIN_H

#include "agent/threads.h"

/* Makes visible what has been published, and returns the watermark: `now_ticks`, or the oldest hold. `now_ticks` must
 * have been read before the call. */
uint64_t drain_survey(uint64_t now_ticks, uint64_t now_os_ns);

/* A time in (from_ticks, to_ticks], before which at most that many slots are visible if there is any such time. */
uint64_t drain_cut(uint64_t from_ticks, uint64_t to_ticks, size_t max_slots);

/* The lane's next visible slots that lie in one chunk: returns their end. To consume some, advance lane->read. */
const struct slot *drain_span(struct lane *lane);

/* Throws away the events before that time. */
void drain_discard(uint64_t before_ticks);

/* Passes on the records of threads that have ended and whose events and name have been sent. */
void drain_reap_threads(void);

#endif
