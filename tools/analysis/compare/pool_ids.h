/* pool_ids.h: rewrites the selections of a comparison so that a pool's id means the same pool in both sessions. An id
 * is that of the later session, or of the earlier one if only that has it. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_COMPARE_POOL_IDS_H
#define HEAPWIRE_TOOLS_ANALYSIS_COMPARE_POOL_IDS_H

#include "tools/analysis/base/memory.h"
#include "tools/analysis/compare/compare.h"

struct pool_ids {
    Heapwire__Selection selections[COMPARE_SIDES];
    /* A pool whose peak is a time of that side's selection, although the side never used it. The time is then "start".
     * NULL if there is none. */
    const char *lacking[COMPARE_SIDES];
    /* A selected allocator's id that both sessions have, for different pools. It is left as it is, as
     * docs/comparing.md promises. NULL if there is none, or if the selection has the counterpart too. */
    const char *shared;
    struct memory_owner owner;
};

/* *out borrows from the selections and the sources. Without a source before, it has the selections as they are.
 * Release it with pool_ids_release(), also after a failure. */
int pool_ids_follow(const struct source *const sources[COMPARE_SIDES], const Heapwire__Selection *before,
                    const Heapwire__Selection *after, struct pool_ids *out, struct heapwire_error *err);
void pool_ids_release(struct pool_ids *ids); /* Accepts a zeroed one. */

#endif
