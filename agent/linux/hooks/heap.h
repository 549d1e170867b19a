/* heap.h: what the hooks of the malloc family and of C++'s operators have in common. */
#ifndef HEAPWIRE_AGENT_LINUX_HEAP_H
#define HEAPWIRE_AGENT_LINUX_HEAP_H

#include "agent/linux/next.h"
#include "agent/record.h"

#define CALLER ((struct caller){STACK_CALLER()})

/* A call from inside the allocator is a layer of the call that is already being recorded, unless it comes from the
 * title's code, as that of a signal handler does. */
PLATFORM_INLINE bool heap_is_recorded(uintptr_t return_address)
{
    if (!record_wants(next_hooked_heap_kind)) return false;
    unsigned state = linux_heap_state;
    return PLATFORM_LIKELY(state == HEAP_TITLE) ||
           (state == HEAP_IN_ALLOCATOR && !module_holds(&next_allocator_module, return_address) &&
            !module_holds(&next_own_module, return_address));
}

#define HEAP_IS_RECORDED() heap_is_recorded((uintptr_t)__builtin_return_address(0))

#define IN_ALLOCATOR(statement)                                                                                        \
    do {                                                                                                               \
        unsigned char outer_state = linux_heap_state;                                                                  \
        linux_heap_state = HEAP_IN_ALLOCATOR;                                                                          \
        statement;                                                                                                     \
        linux_heap_state = outer_state;                                                                                \
    } while (0)

/* An allocator may answer a request for nothing with NULL. */
PLATFORM_INLINE void heap_record_failure(size_t size_bytes, struct caller caller)
{
    if (size_bytes)
        record_failure(FAILED_IN(HEAP), 0, size_bytes,
                       &(struct caller){caller.return_address, caller.stack_pointer, caller.frame_pointer});
}

PLATFORM_INLINE void heap_record_alloc(const void *block, size_t size_bytes, struct caller caller)
{
    struct event event = {.kind = EVENT(HEAP_ALLOC), .address = (uintptr_t)block, .size_bytes = size_bytes};
    if (PLATFORM_LIKELY(block))
        record_event(KIND_HEAP, caller, event);
    else
        heap_record_failure(size_bytes, caller);
}

/* The body of a hook that returns what `call` allocates. */
#define HEAP_ALLOCATE(call, size_bytes)                                                                                \
    do {                                                                                                               \
        if (!HEAP_IS_RECORDED()) return call;                                                                          \
        void *new_block;                                                                                               \
        IN_ALLOCATOR(new_block = call);                                                                                \
        heap_record_alloc(new_block, size_bytes, CALLER);                                                              \
        return new_block;                                                                                              \
    } while (0)

/* For when record_free_sizes is set. */
void heap_record_sized_free(void *block, const struct caller *caller);

/* The body of a hook that frees. */
#define HEAP_FREE(block)                                                                                               \
    do {                                                                                                               \
        if (!(block) || !HEAP_IS_RECORDED()) {                                                                         \
            next()->free(block);                                                                                       \
            return;                                                                                                    \
        }                                                                                                              \
        if (PLATFORM_LIKELY(!record_free_sizes))                                                                       \
            record_event(KIND_HEAP, CALLER, (struct event){.kind = EVENT(HEAP_FREE), .address = (uintptr_t)(block)});  \
        else                                                                                                           \
            heap_record_sized_free(block, &CALLER);                                                                    \
        IN_ALLOCATOR(next()->free(block));                                                                             \
    } while (0)

/* Settles how C++'s operators are served, which otherwise happens at the first one. */
void heap_prepare_operators(void);

#endif
