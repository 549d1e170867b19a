/* sampled_trend.h: whether live bytes that are estimates keep growing. docs/sampling.md has the rules. */
#ifndef HEAPWIRE_SERVER_QUERY_GROWTH_SAMPLED_TREND_H
#define HEAPWIRE_SERVER_QUERY_GROWTH_SAMPLED_TREND_H

#include "server/query/growth/trends.h"

/* Both are for a course that has an interval. */
bool sampled_trend_grows(const struct course *course, size_t moment_count);

/* Half the width of a 95% interval around the rise from the first moment to the last. */
uint64_t sampled_trend_error(const struct course *course, size_t moment_count);

#endif
