/* clock.h: stamps events in ticks, which are quick to read, and lets the sender turn them into nanoseconds.
 *
 * Ticks are the cycle counter where that is sound, and otherwise come from the OS clock. */
#ifndef HEAPWIRE_AGENT_CLOCK_H
#define HEAPWIRE_AGENT_CLOCK_H

#include "agent/platform.h"

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

/* What is added to the OS clock to make ticks, or 0 while they come from the counter. */
extern _Atomic uint64_t clock_os_offset;

PLATFORM_INLINE uint64_t clock_ticks(void)
{
    uint64_t offset = atomic_load_explicit(&clock_os_offset, memory_order_relaxed);
    return PLATFORM_LIKELY(!offset) ? platform_counter() : platform_now_ns() + offset;
}

void clock_init(bool os_clock);

/* Leaves the counter for good, with a notice. Ticks go on from above `highest_ticks`. */
PLATFORM_COLD void clock_distrust(uint64_t highest_ticks);

/* Both clocks at one moment. No later load runs before it. */
struct moment {
    uint64_t ticks, os_ns;
};
struct moment clock_now(void);

/* A capture's time is a chain of straight lines. Each starts where the last message ended and aims at a fresh reading
 * of both clocks, so it never steps back, follows the OS clock, and needs no calibration before the first event. */
struct timeline {
    uint64_t start_os_ns;
    uint64_t anchor_ticks; /* Everything before this has been sent. */
    int64_t anchor_ns;
    int64_t floor_ns; /* The earliest time that the next message may hold. */
    double ns_per_tick;
};

struct timeline timeline_begin(struct moment start);
void timeline_aim(struct timeline *line, struct moment now);
void timeline_advance(struct timeline *line, uint64_t ticks);

static inline int64_t timeline_ns(const struct timeline *line, uint64_t ticks)
{
    return line->anchor_ns + (int64_t)((double)(int64_t)(ticks - line->anchor_ticks) * line->ns_per_tick);
}

#endif
