/* sampled_blocks.h: the set of heap blocks that are in the sample and live, so that just their frees are sent.
 *
 * Any thread may call these, also in a signal handler: nothing takes a lock, and no entry ever moves. Only the thread
 * that has a block may add or remove its address. A block's owner is the Windows heap or the arena that can free it
 * along with others, or 0. */
#ifndef HEAPWIRE_AGENT_RECORD_SAMPLED_BLOCKS_H
#define HEAPWIRE_AGENT_RECORD_SAMPLED_BLOCKS_H

#include "agent/platform.h"

/* Two tables count the blocks of the set by the low bits of their addresses. A counter that reaches 255 stays there.
 * The small table stays in the first-level cache, and is the one that is read until the set outgrows it. */
enum { SAMPLED_BLOCKS_SMALL_MASK = (1 << 12) - 1, SAMPLED_BLOCKS_LARGE_MASK = (1 << 16) - 1 };
extern PLATFORM_HIDDEN atomic_uchar sampled_blocks_counters[2 * SAMPLED_BLOCKS_LARGE_MASK + 1];
extern PLATFORM_HIDDEN atomic_size_t sampled_blocks_mask;

/* Each table begins at its mask, so that one word chooses it. */
PLATFORM_INLINE atomic_uchar *sampled_blocks_counter(uint64_t address, size_t mask)
{
    return &sampled_blocks_counters[(address >> 4 & mask) + mask];
}

/* False for nearly every block that is not in the set, and for none that is. */
PLATFORM_INLINE bool sampled_blocks_may_have(uint64_t address)
{
    size_t mask = atomic_load_explicit(&sampled_blocks_mask, memory_order_relaxed);
    return atomic_load_explicit(sampled_blocks_counter(address, mask), memory_order_relaxed) != 0;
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
