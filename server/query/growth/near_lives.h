/* near_lives.h: finds the lives that begin and end within one block, and span one of some moments. */
#ifndef HEAPWIRE_SERVER_QUERY_GROWTH_NEAR_LIVES_H
#define HEAPWIRE_SERVER_QUERY_GROWTH_NEAR_LIVES_H

#include "server/query/engine/unfreed.h"

/* Gets bytes of an allocation, and the position of the free that takes them. */
typedef int near_life_fn(void *context, struct live_part part, uint64_t free_position);

/* The moments are in order, none is folded, and all have passed query_check_moment(). */
int near_lives_visit(struct query *q, const struct moment *moments, size_t moment_count, near_life_fn *visit,
                     void *context);

#endif
