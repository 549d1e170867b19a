/* timeline.h: turns ticks into the nanoseconds of a capture. For the sender's thread. */
#ifndef HEAPWIRE_AGENT_SEND_TIMELINE_H
#define HEAPWIRE_AGENT_SEND_TIMELINE_H

#include "agent/base/clock.h"

/* A capture's time is a chain of straight lines. Each starts where the last message ended and aims at a fresh reading
 * of both clocks, so it never steps back, follows the OS clock, and needs no calibration before the first event. */
struct timeline {
    uint64_t start_os_ns;
    uint64_t anchor_ticks; /* Everything before this has been sent. */
    int64_t anchor_ns;
    int64_t floor_ns; /* The earliest time that the next message may hold. */
    double ns_per_tick;
};

struct timeline timeline_begin(struct clock_reading start);
void timeline_aim(struct timeline *line, struct clock_reading now);
void timeline_advance(struct timeline *line, uint64_t ticks);

static inline int64_t timeline_ns(const struct timeline *line, uint64_t ticks)
{
    return line->anchor_ns + (int64_t)((double)(int64_t)(ticks - line->anchor_ticks) * line->ns_per_tick);
}

#endif
