/* heap.h: what the hooks of the system's heaps and of the C runtimes have in common. */
#ifndef HEAPWIRE_AGENT_WINDOWS_HOOKS_HEAP_H
#define HEAPWIRE_AGENT_WINDOWS_HOOKS_HEAP_H

#include "agent/detour/layers.h"
#include "agent/record/heap_events.h"
#include "agent/record/reallocs.h"
#include "agent/windows/hooks/hooks.h"
#include "agent/windows/hooks/unpaired.h"
#include "agent/windows/sender/failures.h"

PLATFORM_INLINE bool heap_is_recorded(const void *freed)
{
    return record_wants(KIND_HEAP) && layers_is_titles_call(RETURN_ADDRESS(), freed);
}

/* What a call works on. The Local and Global functions are how the system and the title hand each other blocks. */
struct heap_use {
    HANDLE heap;
    bool is_shared_with_system;
};

PLATFORM_INLINE struct heap_use heap_use_of(HANDLE heap, uintptr_t return_address)
{
    return (struct heap_use){heap, unpaired_is_system_code(return_address)};
}

PLATFORM_INLINE struct event heap_alloc_event(struct heap_use use, const void *block, size_t size_bytes)
{
    return (struct event){EVENT(HEAP_ALLOC),
                          0,
                          (uintptr_t)block,
                          size_bytes,
                          1 + use.is_shared_with_system,
                          {(uintptr_t)use.heap, use.is_shared_with_system}};
}

/* The size of a block that is about to be freed, asked only if the collector needs it. It has seen a sampled
 * block made. */
#define HEAP_FREED_BYTES(size_bytes)                                                                                   \
    (PLATFORM_LIKELY(!record_free_sizes) || sampler_is_on() ? 0 : heap_known_bytes(size_bytes))

PLATFORM_INLINE size_t heap_known_bytes(size_t size_bytes)
{
    return size_bytes == SIZE_MAX ? 0 : size_bytes;
}

PLATFORM_INLINE struct event heap_free_event(struct heap_use use, const void *block, size_t size_bytes)
{
    bool may_be_unpaired = use.is_shared_with_system || unpaired_is_unseen_block(block);
    unsigned extra_count = may_be_unpaired ? 2 : size_bytes != 0;
    return (struct event){EVENT(HEAP_FREE), 0, (uintptr_t)block, 0, extra_count, {size_bytes, may_be_unpaired}};
}

/* A block of NULL is a failure. */
PLATFORM_INLINE void heap_record_alloc(struct heap_use use, const void *block, size_t size_bytes, struct caller caller)
{
    if (PLATFORM_LIKELY(block)) {
        heap_events_alloc(caller, heap_alloc_event(use, block, size_bytes));
    } else {
        struct caller copy = caller; /* Taking the address of the other would keep it out of registers. */
        failures_record(FAILED_IN(HEAP), (uintptr_t)use.heap, size_bytes, &copy);
    }
}

/* For a block that heap_events_admit_free() has admitted. */
PLATFORM_INLINE void heap_record_free(struct heap_use use, const void *block, size_t size_bytes, struct caller caller)
{
    record_event(KIND_HEAP, caller, heap_free_event(use, block, size_bytes));
}

/* A call that frees one block and allocates another, between its stamp and its result. */
struct resize {
    const void *old;
    size_t old_bytes;
    struct lane *lane, *outer_lane;
    uint32_t stack;
    uint64_t ticks;
    struct caller caller;
};

PLATFORM_INLINE struct resize heap_begin_resize(const void *old, size_t old_bytes, struct caller caller)
{
    struct windows_local *local = windows_local();
    struct lane *lane = old ? heap_events_open_resize((uintptr_t)old, 4) : NULL;
    struct resize resize = {old, old_bytes, lane, local->resizing, 0, 0, caller};
    if (resize.lane) {
        resize.stack = record_stack(resize.lane, caller);
        resize.ticks = record_hold(resize.lane);
    }
    local->resizing = resize.lane;
    return resize;
}

/* `block` is NULL if the call allocated nothing, and `is_freed` tells whether the old one is gone. */
PLATFORM_INLINE void heap_end_resize(const struct resize *resize, struct heap_use use, const void *block,
                                     size_t size_bytes, bool is_freed)
{
    struct windows_local *local = windows_local();
    struct lane *lane = local->resizing; /* An exception may have closed it. */
    local->resizing = resize->outer_lane;
    if (lane) {
        struct event allocating = heap_alloc_event(use, block, size_bytes);
        allocating.stack = resize->stack;
        bool is_made = block && heap_events_admit(allocating);
        struct event freeing = heap_free_event(use, resize->old, resize->old_bytes);
        freeing.stack = record_free_stacks ? resize->stack : 0;
        if (is_freed) buffer_put(lane, resize->ticks, reallocs_tie(freeing, is_made ? allocating.address : 0));
        if (is_made) buffer_put(lane, stamp_take(lane), allocating);
        heap_events_end_resize(lane, is_freed);
    } else if (resize->old && is_freed && (resize->lane || !sampler_is_on())) {
        record_lose(KIND_HEAP, block ? 2 : 1);
    } else if (block) {
        heap_record_alloc(use, block, size_bytes, resize->caller);
    }
}

/* The hooks' part in an exception of this code, which may never return to the call that raised it. */
void heap_leave_hooks(DWORD exception_code);

#endif
