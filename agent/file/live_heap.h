/* live_heap.h: the heap's live blocks, in a hash table. A zeroed one is empty.
 *
 * The blocks of one arena or Windows heap are a group. When that is freed, they stay in the table but count as gone,
 * so that the call costs no search. */
#ifndef HEAPWIRE_AGENT_FILE_LIVE_HEAP_H
#define HEAPWIRE_AGENT_FILE_LIVE_HEAP_H

#include "agent/file/event.h"
#include "agent/file/ranges.h"
#include "agent/platform.h"

enum { LIVE_HEAP_GROUPS = 1 << 16, LIVE_HEAP_FREED = 1 << 10 };

struct heap_slot {
    uint64_t address; /* 0 in an empty one. */
    uint64_t size_and_group;
};

struct live_heap {
    struct heap_slot *slots;
    size_t mask, count;
    bool has_failed, has_unmatched_frees;

    struct ranges group_numbers; /* By the handle or the arena. */
    uint32_t last_group;
    uint8_t group_states[LIVE_HEAP_GROUPS];
    struct heap_slot freed[LIVE_HEAP_FREED]; /* The latest from arenas, for a realloc in place. */
};

void live_heap_allocate(struct live_heap *h, const struct sent_event *e);
void live_heap_free(struct live_heap *h, const struct sent_event *e);
void live_heap_end_group(struct live_heap *h, const struct sent_event *e);
bool live_heap_has(const struct live_heap *h, uint64_t address);

/* `out` has room for h->count. Returns how many are live. */
size_t live_heap_list(const struct live_heap *h, struct listed *out);
void live_heap_release(struct live_heap *h);

static inline size_t live_heap_home(const struct live_heap *h, uint64_t address)
{
    uint64_t x = address * 0x9e3779b97f4a7c15U;
    return (size_t)((x ^ x >> 32) * 0xbf58476d1ce4e5b9U >> 24) & h->mask;
}

static inline void live_heap_prefetch(const struct live_heap *h, uint64_t address)
{
    platform_prefetch_for_write((uintptr_t)h->slots + live_heap_home(h, address) * sizeof *h->slots);
}

#endif
