/* memory_samples.h: tells the collector what the OS says that the process uses. For the sender's thread, once there is
 * one. Times count from the start of the capture. */
#ifndef HEAPWIRE_AGENT_SEND_MEMORY_SAMPLES_H
#define HEAPWIRE_AGENT_SEND_MEMORY_SAMPLES_H

#include <stdint.h>

/* Takes a sample, which needs no link. It takes the place of one that was not sent. */
void memory_samples_take(uint64_t time_ns);

void memory_samples_send(void); /* The one that waits, if any. */

/* Does both, ten times a second. */
void memory_samples_pump(uint64_t time_ns);

#endif
