/* unfreed.h: finds which allocations are still live at the horizon, which is the session's end or the time of --at.
 *
 * It reads no blocks in between. What is live then either survives to the end, or is freed later, and the session has a
 * list of each: the survivors and the far frees. A pool's or a page range can be freed in parts, so the unit is a part.
 */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_UNFREED_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_UNFREED_H

#include "server/query/engine/selection.h"

/* Some bytes of an allocation that are live at the horizon. Of one allocation's parts, exactly one `counts`. */
struct live_part {
    uint64_t id, bytes;
    uint32_t site;
    bool counts;
};

static inline struct totals unfreed_totals(const struct view *v, const struct live_part *part)
{
    return totals_of_unfreed(view_weigh(v, part->site, part->id, part->bytes), part->counts);
}

/* It must not read a block or a chunk. */
typedef void live_part_fn(void *context, const struct live_part *part);

/* Visits, in no order, the parts of the allocations [first_id, end_id), which are all made before the horizon: what
 * survives to the end, and what frees at or after the horizon take. */
int unfreed_visit(struct query *q, uint64_t first_id, uint64_t end_id, live_part_fn *visit, void *context);

/* Before the window, that is known only at a snapshot. At any other horizon there, unfreed_visit() refuses. */
bool unfreed_is_known(const struct query *q);

/* Only what survives to the end, whatever the horizon. */
int unfreed_visit_survivors(struct query *q, uint64_t first_id, uint64_t end_id, live_part_fn *visit, void *context);

/* If the free takes bytes that were live, gives those bytes. */
bool unfreed_far_part(const struct far_free *far, struct live_part *out);

#endif
