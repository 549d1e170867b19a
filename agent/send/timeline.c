#include "agent/send/timeline.h"

struct timeline timeline_begin(struct clock_reading start)
{
    return (struct timeline){.start_os_ns = start.os_ns, .anchor_ticks = start.ticks};
}

void timeline_aim(struct timeline *line, struct clock_reading now)
{
    int64_t span_ns = (int64_t)(now.os_ns - line->start_os_ns) - line->anchor_ns;
    bool ahead = span_ns > 0 && now.ticks > line->anchor_ticks;
    line->ns_per_tick = ahead ? (double)span_ns / (double)(now.ticks - line->anchor_ticks) : 0;
}

void timeline_advance(struct timeline *line, uint64_t ticks)
{
    int64_t ns = timeline_ns(line, ticks);
    line->anchor_ns = ns > line->floor_ns ? ns : line->floor_ns;
    line->anchor_ticks = ticks;
    line->floor_ns = line->anchor_ns + 1;
}
