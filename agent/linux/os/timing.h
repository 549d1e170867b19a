/* timing.h: platform.h's clocks and waits. */
#ifndef HEAPWIRE_AGENT_LINUX_OS_TIMING_H
#define HEAPWIRE_AGENT_LINUX_OS_TIMING_H

#include <stdint.h>

/* After a change of time namespace, with the time before it. */
void timing_keep_steady(uint64_t before_ns);

#endif
