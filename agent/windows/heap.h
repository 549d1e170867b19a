/* heap.h: what the hooks of the system's heaps and of the C runtimes have in common. */
#ifndef HEAPWIRE_AGENT_WINDOWS_HEAP_H
#define HEAPWIRE_AGENT_WINDOWS_HEAP_H

#include "agent/windows/hooks.h"

PLATFORM_INLINE bool heap_is_recorded(void)
{
    return record_wants(KIND_HEAP) && !platform_local()->is_agent;
}

PLATFORM_INLINE struct event heap_alloc_event(HANDLE heap, const void *block, size_t size_bytes)
{
    return (struct event){EVENT(HEAP_ALLOC), 0, (uintptr_t)block, size_bytes, 1, {(uintptr_t)heap}};
}

/* A block of NULL is a failure. */
PLATFORM_INLINE void heap_record_alloc(HANDLE heap, const void *block, size_t size_bytes, struct caller caller)
{
    if (PLATFORM_LIKELY(block)) {
        record_event(KIND_HEAP, caller, heap_alloc_event(heap, block, size_bytes));
    } else {
        struct caller copy = caller; /* Taking the address of the other would keep it out of registers. */
        record_failure(FAILED_IN(HEAP), (uintptr_t)heap, size_bytes, &copy);
    }
}

PLATFORM_INLINE void heap_record_free(const void *block, struct caller caller)
{
    record_event(KIND_HEAP, caller, (struct event){.kind = EVENT(HEAP_FREE), .address = (uintptr_t)block});
}

/* A call that frees one block and allocates another, between its stamp and its result. */
struct resize {
    const void *old;
    struct lane *lane, *outer_lane;
    uint32_t stack;
    uint64_t ticks;
    struct caller caller;
};

PLATFORM_INLINE struct resize heap_begin_resize(const void *old, struct caller caller)
{
    struct windows_local *local = windows_local();
    struct resize resize = {old, old ? record_open(KIND_HEAP, 3) : NULL, local->resizing, 0, 0, caller};
    if (resize.lane) {
        resize.stack = record_stack(resize.lane, caller);
        resize.ticks = record_hold(resize.lane);
    }
    local->resizing = resize.lane;
    return resize;
}

/* `block` is NULL if the call allocated nothing, and `is_freed` tells whether the old one is gone. */
PLATFORM_INLINE void heap_end_resize(const struct resize *resize, HANDLE heap, const void *block, size_t size_bytes,
                                     bool is_freed)
{
    struct windows_local *local = windows_local();
    struct lane *lane = local->resizing; /* An exception may have closed it. */
    local->resizing = resize->outer_lane;
    if (lane) {
        struct event freeing = {
            EVENT(HEAP_FREE), record_free_stacks ? resize->stack : 0, (uintptr_t)resize->old, 0, 0, {0}};
        struct event allocating = heap_alloc_event(heap, block, size_bytes);
        allocating.stack = resize->stack;
        if (is_freed) record_put(lane, resize->ticks, freeing);
        if (block) record_put(lane, clock_ticks(), allocating);
        record_release(lane);
    } else if (resize->old && is_freed) {
        record_lose(KIND_HEAP, block ? 2 : 1);
    } else if (block) {
        heap_record_alloc(heap, block, size_bytes, resize->caller);
    }
}

#endif
