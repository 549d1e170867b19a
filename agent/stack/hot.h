/* hot.h: one thread's cache of the whole stacks that it sees often, found by their innermost frame and verified slot
 * by slot. A zeroed cache is empty, and its memory is touched only as it fills. */
#ifndef HEAPWIRE_AGENT_STACK_HOT_H
#define HEAPWIRE_AGENT_STACK_HOT_H

#include "agent/stack/walk.h"

enum { HOT_SET_BITS = 9, HOT_WAYS = 2, HOT_SLOTS = 32768, HOT_COUNTERS = 1024, HOT_SIGHTINGS = 16 };

struct hot_stack {
    uintptr_t pc; /* With its tag's salt, here and as an argument below. */
    uintptr_t sp;
    uintptr_t fp; /* 0 if the stack does not depend on it. */
    uint32_t node;
    uint16_t first_slot, slot_count;
};

struct hot_cache {
    _Alignas(64) struct hot_stack sets[1 << HOT_SET_BITS][HOT_WAYS];
    uint32_t sightings[HOT_COUNTERS]; /* A node times HOT_SIGHTINGS, plus how often it was walked. */
    size_t used_slots;
    struct stack_slot slots[HOT_SLOTS];
};

void hot_forget(struct hot_cache *cache);
void hot_add(struct hot_cache *cache, const struct walk *walk, uint32_t node);

static inline struct hot_stack *hot_set(struct hot_cache *cache, uintptr_t pc, uintptr_t sp)
{
    return cache->sets[(pc ^ sp << 16) * TABLE_MULTIPLIER >> (64 - HOT_SET_BITS)];
}

/* Returns the stack's node, or 0. */
static inline uint32_t hot_find(struct hot_cache *cache, uintptr_t pc, uintptr_t sp, uintptr_t fp)
{
    const struct hot_stack *set = hot_set(cache, pc, sp);
    for (const struct hot_stack *stack = set; stack < set + HOT_WAYS; stack++) {
        if (stack->pc != pc || stack->sp != sp || (stack->fp && stack->fp != fp)) continue;
        const struct stack_slot *slots = cache->slots + stack->first_slot;
        if (!slots_find_change(slots, slots + stack->slot_count)) return stack->node;
    }
    return 0;
}

/* Counts a stack that was just walked, and adds it if that happens often. */
static inline void hot_notice(struct hot_cache *cache, const struct walk *walk, uint32_t node)
{
    uint32_t *counter = &cache->sightings[node % HOT_COUNTERS], first = node * HOT_SIGHTINGS;
    *counter = *counter - first < HOT_SIGHTINGS - 1 ? *counter + 1 : first;
    if (*counter == first + HOT_SIGHTINGS - 1) hot_add(cache, walk, node);
}

#endif
