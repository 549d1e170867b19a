/* sampled_blocks.h: the set of heap blocks that are in the sample and live, so that just their frees are sent.
 *
 * Any thread may call these, also in a signal handler: nothing takes a lock, and no entry ever moves. Only the thread
 * that has a block may add or remove its address. A block's owner is the Windows heap or the arena that can free it
 * along with others, or 0. */
#ifndef HEAPWIRE_AGENT_RECORD_SAMPLED_BLOCKS_H
#define HEAPWIRE_AGENT_RECORD_SAMPLED_BLOCKS_H

#include "agent/platform.h"

enum { SAMPLED_BLOCKS_COUNTERS = 1 << 16 };

/* How many blocks of the set share each counter. One that reaches 255 stays there. */
extern PLATFORM_HIDDEN atomic_uchar sampled_blocks_counters[SAMPLED_BLOCKS_COUNTERS];

/* Neighbours in the heap have neighbouring counters, so that few lines of the table compete for the cache. */
PLATFORM_INLINE atomic_uchar *sampled_blocks_counter(uint64_t address)
{
    return &sampled_blocks_counters[(address >> 4) % SAMPLED_BLOCKS_COUNTERS];
}

/* False for nearly every block that is not in the set, and for none that is. */
PLATFORM_INLINE bool sampled_blocks_may_have(uint64_t address)
{
    return atomic_load_explicit(sampled_blocks_counter(address), memory_order_relaxed) != 0;
}

bool sampled_blocks_add(uint64_t address, uint64_t owner);         /* False if memory ran out. */
bool sampled_blocks_remove(uint64_t address, uint64_t *out_owner); /* False if it is not there. */

/* The blocks of this owner count as absent, until they get another. It is for a call that may or may not free them. */
#define SAMPLED_BLOCKS_IN_DOUBT(owner) (~(uint64_t)(owner))

/* These two do nothing for the owner 0. They look through the whole set, unless the owner has no block in it. */
void sampled_blocks_remove_owner(uint64_t owner);
void sampled_blocks_change_owner(uint64_t owner, uint64_t new_owner);

void sampled_blocks_clear(void); /* Its memory is kept for the next capture. */

#endif
