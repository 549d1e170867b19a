/* block_totals.h: adds up all allocations of whole blocks by site, from two of their columns and on every core. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_BLOCK_TOTALS_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_BLOCK_TOTALS_H

#include "server/query/engine/context.h"
#include "server/store/totals.h"

/* For a session that is not sampled. `sign` is 1, or UINT64_MAX to subtract. */
int block_totals_add(struct query *q, struct block_span blocks, uint64_t sign, struct totals *by_site);

#endif
