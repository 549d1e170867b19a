/* steps.h: makes the events of a patched function's call, in the order that record.h asks for.
 * The frame has its role and its arguments. Once the function has returned, it has the result too. */
#ifndef HEAPWIRE_AGENT_DETOUR_STEPS_H
#define HEAPWIRE_AGENT_DETOUR_STEPS_H

#include "agent/detour/system.h"
#include "agent/detour/thunk.h"
#include "agent/record/heap_events.h"

enum { STEPS_NO_ARENA, STEPS_SAME_ARENA, STEPS_FIRST_ARENA }; /* As in heapwire.proto. */
#define STEPS_ARENA_TO_ASK UINT64_MAX

/* An address in the allocator's module, so that it is no other allocator's arena. */
static inline uint64_t steps_numbered_arena(const struct role *role, uint32_t index)
{
    return role->module_start + STEPS_FIRST_ARENA + index;
}

static inline struct event steps_alloc_event(const struct role *role, uint64_t block, uint64_t size_bytes,
                                             uint64_t arena)
{
    if (role->kinds == KIND_CUSTOM)
        return (struct event){EVENT(CUSTOM_ALLOC), 0, block, size_bytes, arena ? 3 : 1, {role->allocator, 0, arena}};
    if (arena == STEPS_ARENA_TO_ASK)
        arena = block && role->find_arena ? role->find_arena((void *)block) : STEPS_NO_ARENA;
    return (struct event){EVENT(HEAP_ALLOC), 0, block, size_bytes, arena ? 3 : 0, {0, 0, arena}};
}

/* Whether a free that matches no allocation is then no sign of unseen calls. */
PLATFORM_INLINE bool steps_may_be_unpaired(const struct thunk_frame *frame)
{
    const struct role *role = frame->role;
    return SYSTEM_IS_UNSEEN_BLOCK(frame->block) ||
           (role->traits & TRAIT_OWN_LIBRARY &&
            frame->return_address - role->module_start < role->module_end - role->module_start);
}

thunk_step steps_alloc;               /* After the function. */
thunk_step steps_free;                /* Before it. */
thunk_step steps_before, steps_after; /* For the other actions. */

/* In place of the step after, for a function that does not return. */
void steps_abandon(struct thunk_frame *frame, bool is_failure);

#endif
