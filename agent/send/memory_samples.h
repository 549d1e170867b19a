/* samples.h: tells the collector what the OS says that the process uses. For the sender's thread, once there is one.
 * Times count from the start of the capture. */
#ifndef HEAPWIRE_AGENT_SAMPLES_H
#define HEAPWIRE_AGENT_SAMPLES_H

#include <stdint.h>

/* Takes a sample, which needs no link. It takes the place of one that was not sent. */
void samples_take(uint64_t time_ns);

void samples_send(void); /* The one that waits, if any. */

/* Does both, ten times a second. */
void samples_pump(uint64_t time_ns);

#endif
