/* ranges.h: ranges of addresses in order, as a treap. Those of one space do not overlap. A zeroed set is empty.
 * A change makes pointers into the set invalid. */
#ifndef HEAPWIRE_AGENT_FILE_RANGES_H
#define HEAPWIRE_AGENT_FILE_RANGES_H

#include "agent/file/page_buffer.h"

struct live_range {
    uint64_t start, end; /* Not empty. */
    uint32_t space;
    uint32_t flags;                    /* From here on, the user's. Both parts of a range that is cut keep them. */
    uint64_t made_start, made_end, id; /* Of the allocation that it is left of. */
    uint64_t arena;
};

struct ranges {
    struct page_buffer nodes;
    uint32_t root, unused, count;
    bool has_failed; /* A range is missing for want of memory. */
};

/* The first range with a byte in [start, end), or NULL. */
const struct live_range *ranges_find(const struct ranges *set, uint32_t space, uint64_t start, uint64_t end);

/* The first range of all with NULL, and otherwise the next by space and address. NULL after the last. */
const struct live_range *ranges_next(const struct ranges *set, const struct live_range *last);

/* What is left of the allocation that was made at the address, from its lowest part. NULL if nothing is. */
const struct live_range *ranges_made_at(const struct ranges *set, uint32_t space, uint64_t address);

void ranges_insert(struct ranges *set, struct live_range range); /* It must overlap none. */
void ranges_clear(struct ranges *set, uint32_t space, uint64_t start, uint64_t end);
void ranges_release(struct ranges *set);

static inline uint64_t ranges_end_of(uint64_t start, uint64_t size_bytes)
{
    return size_bytes < UINT64_MAX - start ? start + size_bytes : UINT64_MAX;
}

#endif
