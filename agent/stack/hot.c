#include "agent/stack/hot.h"

void hot_forget(struct hot_cache *cache)
{
    if (cache->used_slots) memset(cache->sets, 0, sizeof cache->sets);
    cache->used_slots = 0;
}

void hot_add(struct hot_cache *cache, const struct walk *walk, uint32_t node)
{
    const struct walk_frame *innermost = &walk->frames[walk->depth];
    const struct stack_frame *registers = &innermost->registers;
    size_t count = innermost->slot_count;
    if (count == 0 || (innermost->needs_fp && !registers->fp)) return;
    if (cache->used_slots + count > HOT_SLOTS) hot_forget(cache);

    uintptr_t pc = registers->pc ^ walk->tagging.salt;
    struct hot_stack *set = hot_set(cache, pc, registers->sp);
    struct hot_stack oldest = set[HOT_WAYS - 1];
    size_t first = oldest.first_slot;
    if (oldest.slot_count < count) {
        first = cache->used_slots;
        cache->used_slots += count;
    }
    memcpy(cache->slots + first, walk->slots, count * sizeof *walk->slots);
    memmove(set + 1, set, (HOT_WAYS - 1) * sizeof *set);
    set[0] = (struct hot_stack){pc,   registers->sp,   innermost->needs_fp ? registers->fp : 0,
                                node, (uint16_t)first, (uint16_t)count};
}
