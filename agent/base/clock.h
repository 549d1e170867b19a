/* clock.h: stamps events in ticks, which are quick to read. The sender turns them into nanoseconds.
 *
 * Ticks are the cycle counter where that is sound, and otherwise come from the OS clock. */
#ifndef HEAPWIRE_AGENT_BASE_CLOCK_H
#define HEAPWIRE_AGENT_BASE_CLOCK_H

#include "agent/platform.h"

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

/* What is added to the OS clock to make ticks, or 0 while they come from the counter. */
extern PLATFORM_HIDDEN _Atomic uint64_t clock_os_offset;

PLATFORM_INLINE uint64_t clock_ticks(void)
{
    uint64_t offset = atomic_load_explicit(&clock_os_offset, memory_order_relaxed);
    return PLATFORM_LIKELY(!offset) ? platform_counter() : platform_now_ns() + offset;
}

/* Quicker, but it may be read before the loads that come before it. */
PLATFORM_INLINE uint64_t clock_ticks_unordered(void)
{
    return PLATFORM_LIKELY(!atomic_load_explicit(&clock_os_offset, memory_order_relaxed)) ? platform_counter_unordered()
                                                                                          : clock_ticks();
}

void clock_init(bool os_clock);

/* Leaves the counter for good, with a notice. Ticks go on from above `highest_ticks`. */
PLATFORM_COLD void clock_distrust(uint64_t highest_ticks);

/* Both clocks at one moment. No later load runs before it. */
struct clock_reading {
    uint64_t ticks, os_ns;
};
struct clock_reading clock_now(void);

#endif
