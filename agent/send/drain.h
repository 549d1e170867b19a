/* drain.h: empties the threads' lanes into messages, in the order of time. For the sender's thread.
 *
 * The watermark is the time up to which all threads' events are at hand: now, or the oldest hold. Only what lies below
 * it is sent, so each message is wholly earlier than the next. */
#ifndef HEAPWIRE_AGENT_SEND_DRAIN_H
#define HEAPWIRE_AGENT_SEND_DRAIN_H

#include "agent/send/timeline.h"

/* Sends one message of events from before `until_ticks`, and returns whether more of them are ready. `now` is fresh. */
bool drain_events(struct timeline *line, struct clock_reading now, uint64_t until_ticks);

/* Makes visible what the threads have published, and returns the watermark. It also notices a wrong cycle counter. */
uint64_t drain_find_watermark(struct clock_reading now);

void drain_discard(void); /* Throws away what has been published. */

/* Passes on the records of threads that have ended and whose events and name have been sent. */
void drain_reap_threads(void);

#endif
