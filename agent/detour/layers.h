/* layers.h: tells a call of the title's from a layer of a call that is being recorded, as when realloc calls malloc.
 *
 * Each thread notes its calls of patched functions that are under way: one for the heap, and one for each of a few
 * custom allocators. A longjmp can leave such a call without a trace. So a note counts only while its frame lies a
 * little way up the stack, and still has its seal. Threads: any, also in a signal handler. No vector register is
 * changed. */
#ifndef HEAPWIRE_AGENT_DETOUR_LAYERS_H
#define HEAPWIRE_AGENT_DETOUR_LAYERS_H

#include "agent/detour/detour.h"
#include "agent/patch/call_site.h"

enum { LAYERS_HEAP = 0 }; /* Its place in platform_local's open_calls. */

/* From now on, a heap call that returns to there during another is a layer of that. One thread at a time may add. */
void layers_add_allocator(uintptr_t start, uintptr_t end);

/* For a heap call while the thread's heap_state is not HEAP_TITLE. The others come from a signal handler, or from a
 * library that the allocator uses, and are calls in their own right. `freed` is the block of a free, or 0. */
bool layers_has_heap_call(uintptr_t return_address, uint64_t freed);

/* For a port's hooks. False for a layer of a call that is being recorded. */
PLATFORM_INLINE bool layers_is_titles_call(uintptr_t return_address, const void *freed)
{
    return PLATFORM_LIKELY(platform_local()->heap_state == HEAP_TITLE) ||
           !layers_has_heap_call(return_address, (uintptr_t)freed);
}

#define IN_ALLOCATOR(statement)                                                                                        \
    do {                                                                                                               \
        unsigned char outer_state = platform_local()->heap_state;                                                      \
        platform_local()->heap_state = HEAP_IN_ALLOCATOR;                                                              \
        statement;                                                                                                     \
        platform_local()->heap_state = outer_state;                                                                    \
    } while (0)

/* glibc calls its own free() directly for the blocks in a thread's cache, which the title has freed already. Its calls
 * for the title, as in strdup(), go through the loader's table. */
PLATFORM_INLINE bool layers_is_librarys_own(const struct detour *detour, const struct role *role,
                                            uintptr_t return_address)
{
    return role->traits & TRAIT_C_LIBRARY &&
           return_address - role->module_start < role->module_end - role->module_start &&
           call_site_target(return_address) == detour->function;
}

/* For a call whose frame has its role and its arguments. False for a layer. Otherwise it is noted, if there is room. */
bool layers_enter_slowly(struct thunk_frame *frame);

PLATFORM_INLINE uintptr_t layers_seal(const struct thunk_frame *frame)
{
    return (frame->return_address ^ (uintptr_t)frame) * 0x2545f491;
}

PLATFORM_INLINE void layers_note(struct thunk_frame *frame, struct open_call *note)
{
    frame->seal = layers_seal(frame);
    frame->is_tracked = true;
    atomic_signal_fence(memory_order_seq_cst);
    note->frame = frame;
}

/* The state comes first, since until then a signal handler's call would use the note, and clear it. */
PLATFORM_INLINE void layers_note_heap(struct thunk_frame *frame)
{
    struct platform_local *local = platform_local();
    local->heap_state = HEAP_IN_DETOUR;
    atomic_signal_fence(memory_order_seq_cst);
    layers_note(frame, &local->open_calls[LAYERS_HEAP]);
}

PLATFORM_INLINE bool layers_enter(struct thunk_frame *frame, bool is_heap)
{
    if (!PLATFORM_LIKELY(is_heap && platform_local()->heap_state == HEAP_TITLE)) return layers_enter_slowly(frame);
    layers_note_heap(frame);
    return true;
}

/* Lets whoever finds the call abandoned release frame->lane. */
void layers_note_hold(const struct thunk_frame *frame);

/* Returns false if the call was taken to be abandoned. frame->lane has then been released. */
bool layers_leave_slowly(const struct thunk_frame *frame);

PLATFORM_INLINE bool layers_leave(const struct thunk_frame *frame)
{
    struct platform_local *local = platform_local();
    struct open_call *note = &local->open_calls[LAYERS_HEAP];
    if (!PLATFORM_LIKELY(note->frame == frame)) return layers_leave_slowly(frame);
    local->heap_state = HEAP_TITLE;
    atomic_signal_fence(memory_order_seq_cst);
    note->frame = NULL;
    note->lane = NULL;
    return true;
}

bool layers_have_shown_a_wrapper(void); /* A function with TRAIT_MAY_WRAP has called another allocator. */

struct thunk_frame *layers_innermost(void); /* Of the calls that are noted, or NULL. */

#endif
