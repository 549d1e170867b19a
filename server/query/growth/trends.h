/* trends.h: whether live bytes keep growing, for one stack and for stacks that end alike. docs/meanings.md has the
 * rules. */
#ifndef HEAPWIRE_SERVER_QUERY_GROWTH_TRENDS_H
#define HEAPWIRE_SERVER_QUERY_GROWTH_TRENDS_H

#include "server/query/growth/history.h"

#define TREND(name) HEAPWIRE__GROWTH__TREND__TREND_##name

/* Two moments cannot tell a leak from a cache that fills once. */
enum { LEAST_MOMENTS = 3 };

struct course {
    const struct change *changes, *changes_end; /* At least one. */
    uint64_t first_bytes, last_bytes;
    uint32_t interval_bytes; /* If they are estimates, */
    uint32_t test_count;     /* and how many courses then have the chance to seem to grow. */
    uint32_t growing_count;
    uint32_t stack_count, frame_count; /* Of a group: its stacks, and the innermost frames that they share. Else 0. */
    Heapwire__Growth__Trend trend;
    bool has_shrunk, is_reserved;
};

struct courses {
    ARRAY_FIELDS(struct course);
};

static inline int64_t course_growth(const struct course *course)
{
    return (int64_t)(course->last_bytes - course->first_bytes);
}

/* Fills in the bytes, the counts and the trend of a course that has only its changes and interval so far. */
void course_judge(struct course *course, size_t moment_count);

/* Puts the growers first, and among them the fastest. */
void trends_rank(struct courses *courses);

/* Both give their result ranked, and the caller frees out->items, also after a failure. */
int trends_of_stacks(struct query *q, const struct changes *changes, size_t moment_count, struct courses *out);
int trends_of_groups(struct query *q, const struct courses *stacks, size_t moment_count, struct courses *out);

#endif
