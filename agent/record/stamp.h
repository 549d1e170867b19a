/* stamp.h: reads the time of an event, so that it is later than that of every event which led to it.
 *
 * The cycle counter can be read ahead of the load that got this thread its block from another one, and to prevent that
 * costs as much as the rest of a hook. So a lane that records alone holds a claim, and is spared that. Any other lane
 * ends the claim after its own stamp and before its call can be seen. Loads keep their order on the processors where
 * this gains anything, so whoever has seen that call also sees that the claim has ended.
 *
 * A claim is first only offered, and holds from the lane's next chunk on. By then, a thread that looked just before the
 * offer has long had its stamp. Threads: any, each with its own lane. */
#ifndef HEAPWIRE_AGENT_RECORD_STAMP_H
#define HEAPWIRE_AGENT_RECORD_STAMP_H

#include "agent/base/clock.h"

struct lane;

/* 0, or a lane's address: as it is while the claim is offered, and with STAMP_HELD once it holds. */
extern PLATFORM_HIDDEN struct stamp_claim {
    _Alignas(64) _Atomic uintptr_t lane;
} stamp_claim;
enum { STAMP_HELD = 1 };

/* For a lane that has filled a chunk. */
void stamp_renew_claim(const struct lane *lane);

PLATFORM_INLINE uint64_t stamp_take(const struct lane *lane)
{
    if (atomic_load_explicit(&stamp_claim.lane, memory_order_acquire) == (uintptr_t)lane + STAMP_HELD)
        return clock_ticks_unordered();
    uint64_t ticks = clock_ticks();
    uintptr_t claim = atomic_load_explicit(&stamp_claim.lane, memory_order_relaxed);
    if (!PLATFORM_LIKELY(!claim || claim == (uintptr_t)lane)) atomic_store(&stamp_claim.lane, 0);
    return ticks;
}

#endif
