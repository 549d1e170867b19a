/* slots.h: the words of stack memory that a walk depended on.
 * A walk from the same registers gives the same stack if those words are unchanged. */
#ifndef HEAPWIRE_AGENT_STACK_SLOTS_H
#define HEAPWIRE_AGENT_STACK_SLOTS_H

#include <stdint.h>
#include <string.h>

struct stack_slot {
    uintptr_t address, value;
};

static inline uintptr_t slot_read(uintptr_t address)
{
    uintptr_t value;
    memcpy(&value, (const void *)address, sizeof value);
    return value;
}

/* Returns the innermost slot that has changed, or NULL. Slots are kept outermost first and compared from the end, so
 * each read is one that a walk would make too: the stack that they came from may have been unmapped since. */
static inline const struct stack_slot *slots_find_change(const struct stack_slot *first, const struct stack_slot *end)
{
#ifdef __GNUC__
#pragma GCC unroll 4
#endif
    while (end != first) {
        end--;
        if (slot_read(end->address) != end->value) return end;
    }
    return NULL;
}

#endif
