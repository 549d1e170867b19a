/* history.h: the live bytes of each selected stack at many moments, from one pass over what outlives a moment. */
#ifndef HEAPWIRE_SERVER_QUERY_GROWTH_HISTORY_H
#define HEAPWIRE_SERVER_QUERY_GROWTH_HISTORY_H

#include "server/query/growth/changes.h"
#include "server/query/growth/replacement.h"

/* The moments are in order, and have passed query_check_moment(). The changes come by site and then by moment, and none
 * is 0. The caller frees out->items, also after a failure. `replacement`, unless NULL, is told of the blocks of all
 * stacks, selected or not, under the same sites as the changes. */
int history_of_stacks(struct query *q, const struct moment *moments, size_t moment_count, struct changes *out,
                      struct replacement *replacement);

#endif
