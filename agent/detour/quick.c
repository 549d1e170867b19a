#include "agent/detour/quick.h"

#include "agent/detour/layers.h"
#include "agent/detour/steps.h"
#include "agent/detour/system.h"

typedef uintptr_t function(uintptr_t first, uintptr_t second, uintptr_t third);

/* Fills in as much of the frame as layers.h reads. */
PLATFORM_INLINE bool enter(struct thunk_frame *frame, const struct detour *detour, uintptr_t return_address,
                           uintptr_t freed)
{
    if (!record_wants(KIND_HEAP) || layers_is_librarys_own(detour, detour->last_role, return_address)) return false;
    frame->role = detour->last_role;
    frame->return_address = return_address;
    frame->block = freed;
    return layers_enter(frame, true);
}

static uintptr_t allocate(uintptr_t size_bytes, uintptr_t second, uintptr_t third, const struct detour *detour)
{
    function *original = (function *)detour->original;
    struct thunk_frame frame;
    if (!enter(&frame, detour, RETURN_ADDRESS(), 0)) return original(size_bytes, second, third);
    uintptr_t block = original(size_bytes, second, third);
    layers_leave(&frame);
    uint64_t arena = frame.role->traits & TRAIT_THREAD_ARENA ? platform_local()->arena : STEPS_NO_ARENA;
    if (PLATFORM_LIKELY(!arena || !block))
        heap_events_result((const void *)block, size_bytes, CALLER);
    else
        heap_events_alloc(CALLER, steps_alloc_event(frame.role, block, size_bytes, arena));
    if (!block && size_bytes) SYSTEM_DELIVER_FAILURE();
    return block;
}

PLATFORM_INLINE void record_free(const struct thunk_frame *frame, uintptr_t second, uintptr_t third,
                                 struct caller caller)
{
    const struct role *role = frame->role;
    uintptr_t block = frame->block;
    if (PLATFORM_LIKELY(!record_free_sizes)) {
        bool is_unseen = steps_may_be_unpaired(frame);
        record_event(KIND_HEAP, caller,
                     (struct event){EVENT(HEAP_FREE), 0, block, 0, is_unseen ? 2 : 0, {0, is_unseen}});
    } else {
        uint64_t given_bytes = role->size.word == detour_argument(2).word ? second : third;
        uint64_t size_bytes = role->size.word ? given_bytes : role->measure ? role->measure((void *)block) : 0;
        record_event(KIND_HEAP, caller, record_sized_heap_free(block, size_bytes));
    }
}

static uintptr_t release(uintptr_t block, uintptr_t second, uintptr_t third, const struct detour *detour)
{
    function *original = (function *)detour->original;
    struct thunk_frame frame;
    if (!block || !enter(&frame, detour, RETURN_ADDRESS(), block)) return original(block, second, third);
    if (heap_events_admit_free(block)) record_free(&frame, second, third, CALLER);
    uintptr_t result = original(block, second, third);
    layers_leave(&frame);
    return result;
}

uintptr_t quick_handler(const struct detour *detour)
{
    const struct role *role = detour->last_role;
    unsigned first = detour_argument(1).word;
    if (detour->keeper || role->kinds != KIND_HEAP ||
        role->traits & ~(unsigned)(TRAIT_C_LIBRARY | TRAIT_THREAD_ARENA | TRAIT_MAY_WRAP | TRAIT_OWN_LIBRARY) ||
        role->count.word || role->alignment.word || role->arena.word)
        return 0;
    if (role->action == ACTION_ALLOC && role->size.word == first) return (uintptr_t)allocate;
    return role->action == ACTION_FREE && role->block.word == first ? (uintptr_t)release : 0;
}
