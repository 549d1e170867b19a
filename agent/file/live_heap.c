#include "agent/file/live_heap.h"

#include <string.h>

#include "agent/base/emergency.h"

enum { GROUP_BITS = 16, FIRST_SLOTS = 1 << 12, HUGE_BYTES = 4 << 20 };

/* The first two are spaces of `group_numbers` too. The blocks of a forgotten group live on in none. */
enum group_state { GROUP_UNUSED, GROUP_OF_HANDLE, GROUP_OF_ARENA, GROUP_FREED, GROUP_FORGOTTEN };

static unsigned group_of(const struct heap_slot *slot)
{
    return slot->size_and_group & (LIVE_HEAP_GROUPS - 1);
}

static bool is_live(const struct live_heap *h, const struct heap_slot *slot)
{
    return slot->address && h->group_states[group_of(slot)] != GROUP_FREED;
}

/* The block at the address, or the empty slot where it would go. */
static inline struct heap_slot *find(const struct live_heap *h, uint64_t address)
{
    size_t at = live_heap_home(h, address);
    while (h->slots[at].address && h->slots[at].address != address) at = (at + 1) & h->mask;
    return &h->slots[at];
}

/* Moves the live blocks to a table that is at most half full, which frees the numbers of the groups that have ended. */
static PLATFORM_COLD void rebuild(struct live_heap *h)
{
    struct heap_slot *old = h->slots;
    size_t old_capacity = old ? h->mask + 1 : 0, count = 0, capacity = FIRST_SLOTS;
    for (size_t i = 0; i < old_capacity; i++) count += is_live(h, &old[i]);
    while (capacity < 2 * count) capacity *= 2;
    struct heap_slot *slots = platform_map(capacity * sizeof *slots);
    if (emergency_holds(slots)) slots = NULL; /* The last events need those pages more than a snapshot does. */
    h->has_failed |= !slots;
    if (!slots) return;
    if (capacity * sizeof *slots >= HUGE_BYTES) platform_prefer_huge_pages(slots, capacity * sizeof *slots);
    h->slots = slots;
    h->mask = capacity - 1;
    h->count = count;
    for (size_t i = 0; i < old_capacity; i++) {
        if (!is_live(h, &old[i])) continue;
        if (h->group_states[group_of(&old[i])] == GROUP_FORGOTTEN) old[i].size_and_group -= group_of(&old[i]);
        *find(h, old[i].address) = old[i];
    }
    if (old) platform_unmap(old, old_capacity * sizeof *old);
    for (size_t i = 0; i < LIVE_HEAP_GROUPS; i++)
        if (h->group_states[i] >= GROUP_FREED) h->group_states[i] = GROUP_UNUSED;
    for (size_t i = 0; i < LIVE_HEAP_FREED; i++)
        if (h->group_states[group_of(&h->freed[i])] == GROUP_UNUSED) h->freed[i].address = 0;
}

/* Returns 0 if all from there on are in use. */
static unsigned next_unused_group(struct live_heap *h)
{
    while (++h->last_group < LIVE_HEAP_GROUPS)
        if (h->group_states[h->last_group] == GROUP_UNUSED) return h->last_group;
    return h->last_group = 0;
}

static unsigned group_named(struct live_heap *h, enum group_state kind, uint64_t key)
{
    const struct live_range *known = ranges_find(&h->group_numbers, kind, key - 1, key);
    if (known) return known->flags;
    unsigned group = next_unused_group(h);
    if (!group) {
        rebuild(h);
        group = next_unused_group(h);
    }
    if (group) ranges_insert(&h->group_numbers, (struct live_range){key - 1, key, kind, .flags = group});
    if (group) h->group_states[group] = kind;
    h->has_failed |= !group || h->group_numbers.has_failed;
    return group;
}

static struct heap_slot *freed_slot(struct live_heap *h, uint64_t address)
{
    return &h->freed[(address * 0x9e3779b97f4a7c15U >> 32) % LIVE_HEAP_FREED];
}

static unsigned choose_group(struct live_heap *h, const struct sent_event *e)
{
    uint64_t handle = e->extras[0], arena = e->extras[2];
    if (arena > SENT_ARENA_AS_BEFORE) return group_named(h, GROUP_OF_ARENA, arena);
    const struct heap_slot *before = freed_slot(h, e->address);
    if (arena && before->address == e->address && h->group_states[group_of(before)] == GROUP_OF_ARENA)
        return group_of(before);
    return handle ? group_named(h, GROUP_OF_HANDLE, handle) : 0;
}

void live_heap_allocate(struct live_heap *h, const struct sent_event *e)
{
    if (h->count >= h->mask - h->mask / 4) rebuild(h);
    unsigned group = e->extras[0] | e->extras[2] ? choose_group(h, e) : 0;
    if (h->has_failed) return;
    struct heap_slot *slot = find(h, e->address);
    h->count += !slot->address;
    *slot = (struct heap_slot){e->address, e->size_bytes << GROUP_BITS | group};
}

void live_heap_free(struct live_heap *h, const struct sent_event *e)
{
    struct heap_slot *found = h->slots ? find(h, e->address) : NULL;
    if (!found || !is_live(h, found)) {
        h->has_unmatched_frees |= !e->extras[1];
        return;
    }
    if (h->group_numbers.count) *freed_slot(h, e->address) = *found;
    /* Later blocks of the same run move back, so that no search stops short at the hole. */
    size_t hole = (size_t)(found - h->slots);
    for (size_t at = (hole + 1) & h->mask; h->slots[at].address; at = (at + 1) & h->mask) {
        if (((at - live_heap_home(h, h->slots[at].address)) & h->mask) < ((at - hole) & h->mask)) continue;
        h->slots[hole] = h->slots[at];
        hole = at;
    }
    h->slots[hole].address = 0;
    h->count--;
}

void live_heap_end_group(struct live_heap *h, const struct sent_event *e)
{
    enum group_state kind = e->kind == EVENT(HEAP_DESTROY) ? GROUP_OF_HANDLE : GROUP_OF_ARENA;
    uint64_t key = e->extras[0];
    const struct live_range *known = ranges_find(&h->group_numbers, kind, key - 1, key);
    if (!known) return;
    h->group_states[known->flags] = e->kind == EVENT(ARENA_FORGET) ? GROUP_FORGOTTEN : GROUP_FREED;
    ranges_clear(&h->group_numbers, kind, key - 1, key);
}

bool live_heap_has(const struct live_heap *h, uint64_t address)
{
    return h->slots && is_live(h, find(h, address));
}

size_t live_heap_list(const struct live_heap *h, struct listed *out)
{
    size_t count = 0;
    for (size_t i = 0; h->slots && i <= h->mask; i++)
        if (is_live(h, &h->slots[i]))
            out[count++] = LISTED_BLOCK(h->slots[i].address, h->slots[i].size_and_group >> GROUP_BITS, HEAP);
    return count;
}

void live_heap_release(struct live_heap *h)
{
    if (h->slots) platform_unmap(h->slots, (h->mask + 1) * sizeof *h->slots);
    ranges_release(&h->group_numbers);
    memset(h, 0, sizeof *h);
}
