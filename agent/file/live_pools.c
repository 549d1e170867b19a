#include "agent/file/live_pools.h"

#include <string.h>

/* Leaving spare memory out can only hide a leak, and a pool that gives out handles has no end of it. */
enum { SURE_SPARE_COUNT = 1 << 14, SPARE_PER_LIVE_BLOCK = 2 };

static uint32_t allocator_of(const struct sent_event *e)
{
    return (uint16_t)e->extras[0];
}

static void add_spare(struct live_pools *p, uint32_t allocator, uint64_t start, uint64_t end)
{
    ranges_clear(&p->spare, 0, start, end);
    if (p->spare.count < SURE_SPARE_COUNT + SPARE_PER_LIVE_BLOCK * p->peak_count)
        ranges_insert(&p->spare, (struct live_range){start, end, .flags = allocator});
}

/* Frees what lies in `within` and has its id and its arena, unless those are 0. */
static void take(struct live_pools *p, struct live_range within, uint32_t thread)
{
    for (const struct live_range *found; (found = ranges_find(&p->blocks, within.space, within.start, within.end));) {
        uint64_t start = found->start > within.start ? found->start : within.start;
        within.start = found->end < within.end ? found->end : within.end;
        if ((within.id && found->id != within.id) || (within.arena && found->arena != within.arena)) continue;
        if (found->arena) p->freed[thread % LIVE_POOLS_FREED] = *found;
        ranges_clear(&p->blocks, within.space, start, within.start);
        if (within.space < LIVE_POOLS) add_spare(p, within.space, start, within.start);
    }
}

static void allocate(struct live_pools *p, const struct sent_event *e)
{
    uint64_t end = ranges_end_of(e->address, e->size_bytes);
    struct live_range block = {e->address, end, allocator_of(e), 0, e->address, end, ++p->last_id, e->extras[2]};
    const struct live_range *before = &p->freed[e->thread % LIVE_POOLS_FREED];
    if (block.arena == SENT_ARENA_AS_BEFORE)
        block.arena = before->made_start == e->address && before->space == block.space ? before->arena : 0;
    if (block.start == block.end) {
        block.space += LIVE_POOLS;
        block.end = ranges_end_of(block.start, 1);
    }
    ranges_clear(&p->blocks, block.space, block.start, block.end);
    if (block.start < block.end) ranges_insert(&p->blocks, block);
    if (p->blocks.count > p->peak_count) p->peak_count = p->blocks.count;
    live_pools_note_use(p, e);
}

static void free_newest(struct live_pools *p, const struct sent_event *e)
{
    const struct live_range *newest = ranges_made_at(&p->blocks, allocator_of(e), e->address);
    const struct live_range *empty = ranges_made_at(&p->blocks, allocator_of(e) + LIVE_POOLS, e->address);
    if (empty && (!newest || empty->id > newest->id))
        take(p, *empty, e->thread);
    else if (newest)
        take(p, (struct live_range){newest->start, newest->made_end, newest->space, .id = newest->id}, e->thread);
}

void live_pools_apply(struct live_pools *p, const struct sent_event *e)
{
    if (e->kind == EVENT(CUSTOM_ALLOC)) {
        allocate(p, e);
    } else if (e->kind == EVENT(CUSTOM_FREE_ALL)) {
        for (uint32_t space = allocator_of(e); space < 2 * LIVE_POOLS; space += LIVE_POOLS)
            take(p, (struct live_range){0, UINT64_MAX, space, .arena = e->extras[1]}, e->thread);
    } else if (e->size_bytes) {
        uint64_t end = ranges_end_of(e->address, e->size_bytes);
        take(p, (struct live_range){e->address, end, .space = allocator_of(e)}, e->thread);
    } else {
        free_newest(p, e);
    }
}

bool live_pools_have(const struct live_pools *p, const struct sent_event *e)
{
    uint64_t end = ranges_end_of(e->address, e->size_bytes ? e->size_bytes : 1);
    return ranges_find(&p->blocks, allocator_of(e), e->address, end);
}

void live_pools_release(struct live_pools *p)
{
    ranges_release(&p->blocks);
    ranges_release(&p->spare);
    memset(p, 0, sizeof *p);
}
