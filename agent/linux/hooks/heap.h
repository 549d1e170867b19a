/* heap.h: what the hooks of the malloc family and of C++'s operators have in common. */
#ifndef HEAPWIRE_AGENT_LINUX_HOOKS_HEAP_H
#define HEAPWIRE_AGENT_LINUX_HOOKS_HEAP_H

#include "agent/detour/layers.h"
#include "agent/linux/interpose/next.h"
#include "agent/linux/os/agent_scope.h"
#include "agent/linux/snapshot/unrecorded.h"
#include "agent/record/heap_events.h"

PLATFORM_INLINE bool heap_is_recorded(uintptr_t return_address, const void *freed)
{
    return record_wants(next_hooked_heap_kind) && layers_is_titles_call(return_address, freed);
}

#define HEAP_IS_RECORDED() heap_is_recorded(RETURN_ADDRESS(), NULL)

/* Makes a call that is not recorded, and yields its block. The title's stays a tail call. */
#define HEAP_PASS(old, call, size_bytes)                                                                               \
    (PLATFORM_LIKELY(linux_local.heap_state != HEAP_AGENT)                                                             \
         ? (call)                                                                                                      \
         : unrecorded_replace_block((uintptr_t)(old), call, size_bytes))

/* The commonest hooks are in two parts. The exported one serves the calls that leave no event, with next to no stack
 * frame. It passes the others on with its return address. Should that be no tail call, the walk hides its frame. */

PLATFORM_INLINE bool heap_is_hooked(unsigned mode)
{
    return mode & next_hooked_heap_kind;
}

/* Whether a call that is not recorded needs nothing but next_table. */
PLATFORM_INLINE bool heap_can_pass(void)
{
    return PLATFORM_LIKELY(linux_local.heap_state != HEAP_AGENT) &&
           PLATFORM_LIKELY(atomic_load_explicit(&next_is_ready, memory_order_acquire));
}

PLATFORM_INLINE bool heap_is_idle(unsigned mode)
{
    return !heap_is_hooked(mode) && heap_can_pass();
}

/* Once this or the next is true, next_table is ready. */
PLATFORM_INLINE bool heap_skips(unsigned mode, size_t size_bytes)
{
    return heap_is_hooked(mode) && sampler_skips(mode, size_bytes);
}

PLATFORM_INLINE bool heap_is_unsampled(unsigned mode, const void *block)
{
    return heap_is_hooked(mode) && sampler_is_current(mode) &&
           PLATFORM_LIKELY(!sampled_blocks_may_have((uintptr_t)block));
}

/* As IN_ALLOCATOR(), for a call that one of those two has let pass. */
#define HEAP_UNSAMPLED(statement)                                                                                      \
    do {                                                                                                               \
        linux_local.heap_state = HEAP_IN_ALLOCATOR;                                                                    \
        statement;                                                                                                     \
        linux_local.heap_state = HEAP_TITLE;                                                                           \
    } while (0)

void heap_free_unrecorded(void *block);
void heap_free_slowly(void *block, uintptr_t return_address); /* While the heap is hooked. */

/* The body of a hook that frees. */
PLATFORM_INLINE void heap_free(void *block, uintptr_t return_address)
{
    unsigned mode = record_mode();
    if (heap_is_unsampled(mode, block))
        HEAP_UNSAMPLED(next_table.free(block));
    else if (heap_is_hooked(mode))
        heap_free_slowly(block, return_address);
    else if (heap_can_pass())
        next_table.free(block);
    else
        heap_free_unrecorded(block);
}

/* Settles how C++'s operators are served, which otherwise happens at the first one. */
void heap_prepare_operators(void);

#endif
