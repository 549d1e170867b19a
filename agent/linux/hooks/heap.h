/* heap.h: what the hooks of the malloc family and of C++'s operators have in common. */
#ifndef HEAPWIRE_AGENT_LINUX_HOOKS_HEAP_H
#define HEAPWIRE_AGENT_LINUX_HOOKS_HEAP_H

#include "agent/linux/interpose/next.h"
#include "agent/linux/os/agent_scope.h"
#include "agent/record/record.h"

/* A call from inside the allocator is a layer of the call that is already being recorded, unless it comes from the
 * title's code, as that of a signal handler does. */
PLATFORM_INLINE bool heap_is_recorded(uintptr_t return_address)
{
    if (!record_wants(next_hooked_heap_kind)) return false;
    unsigned state = agent_heap_state;
    return PLATFORM_LIKELY(state == HEAP_TITLE) ||
           (state == HEAP_IN_ALLOCATOR && !module_holds(&next_allocator_module, return_address) &&
            !module_holds(&next_own_module, return_address));
}

#define HEAP_IS_RECORDED() heap_is_recorded((uintptr_t)__builtin_return_address(0))

#define IN_ALLOCATOR(statement)                                                                                        \
    do {                                                                                                               \
        unsigned char outer_state = agent_heap_state;                                                                  \
        agent_heap_state = HEAP_IN_ALLOCATOR;                                                                          \
        statement;                                                                                                     \
        agent_heap_state = outer_state;                                                                                \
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
