/* live_pools.h: the live blocks of custom allocators, and the memory that those have had back. A zeroed set is empty.
 *
 * It has the plain rules of docs/meanings.md, and not those for frees that come late. Where they make a difference,
 * the import finds that the lists differ. */
#ifndef HEAPWIRE_AGENT_FILE_LIVE_POOLS_H
#define HEAPWIRE_AGENT_FILE_LIVE_POOLS_H

#include "agent/file/event.h"
#include "agent/file/ranges.h"

enum { LIVE_POOLS = UINT16_MAX + 1, LIVE_POOLS_FREED = 64 };

struct live_pools {
    struct ranges blocks; /* A space for each allocator, and LIVE_POOLS higher for its empty blocks. */
    struct ranges spare;  /* A range's flags are its allocator. */
    uint64_t last_id, peak_count;
    struct live_range freed[LIVE_POOLS_FREED]; /* Each thread's latest from an arena, for a realloc in place. */
};

void live_pools_apply(struct live_pools *p, const struct sent_event *e); /* Takes one of a custom allocator. */
bool live_pools_have(const struct live_pools *p, const struct sent_event *e);

/* Someone has been given that memory, so it is spare no more. */
static inline void live_pools_note_use(struct live_pools *p, const struct sent_event *e)
{
    if (p->spare.count) ranges_clear(&p->spare, 0, e->address, ranges_end_of(e->address, e->size_bytes));
}

void live_pools_release(struct live_pools *p);

#endif
