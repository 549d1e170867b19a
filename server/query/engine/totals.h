/* totals.h: adds up a selection per site. *out has an entry per site, in the query's arena, which is zero for the
 * sites that are not selected. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_TOTALS_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_TOTALS_H

#include "server/query/engine/selection.h"

int totals_of_allocations(struct query *q, struct totals **out);

/* The frees made in the range, by their own sites, in `count` and `bytes`. The filters on thread, size and user data
 * apply to the free itself. */
int totals_of_frees(struct query *q, struct totals **out);

/* By node. Stacks that read the same, such as the calls of an unrolled loop, get the same hash and count as one. */
int totals_hash_stacks(struct query *q, uint64_t **out);

static inline uint64_t totals_site_hash(const struct view *v, const uint64_t *stack_hashes, uint32_t site)
{
    return stack_hashes[v->sites.items[site].stack] + v->sites.items[site].allocator;
}

/* The same, but with by_tag a stack counts once for each tag. */
uint64_t totals_group_hash(const struct view *v, const uint64_t *stack_hashes, uint32_t site, bool by_tag);

/* Zeroes the totals of the stacks that have no unfreed bytes. */
int totals_keep_unfreed(struct query *q, struct totals *by_site, bool by_tag);

#endif
