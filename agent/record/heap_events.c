#include "agent/record/heap_events.h"

/* A block whose free could not be told from the others' must not be sent. */
static bool add_or_lose(uint64_t block, uint64_t owner)
{
    if (sampled_blocks_add(block, owner)) return true;
    buffer_blame_memory();
    record_lose(KIND_HEAP, 1);
    return false;
}

bool heap_events_admit_to_sample(uint64_t block, uint64_t size_bytes, uint64_t owner)
{
    return sampler_picks(size_bytes) && (!sampler_is_on() || add_or_lose(block, owner));
}

bool heap_events_leave_sample(uint64_t block)
{
    uint64_t owner;
    sampler_join();
    if (!sampler_is_on()) return record_wants(KIND_HEAP);
    return sampled_blocks_may_have(block) && sampled_blocks_remove(block, &owner);
}

/* The block leaves the set before the call, since another thread may be given its address before that returns. */
struct lane *heap_events_open_sampled_resize(uint64_t old, unsigned slot_count)
{
    uint64_t owner;
    if (!sampled_blocks_remove(old, &owner)) return NULL;
    struct lane *lane = record_open(KIND_HEAP, slot_count);
    if (!lane) {
        record_lose(KIND_HEAP, 1);
        return NULL;
    }
    lane->resized_block = old;
    lane->resized_owner = owner;
    return lane;
}

void heap_events_end_sampled_resize(struct lane *lane, bool is_freed)
{
    if (!is_freed) add_or_lose(lane->resized_block, lane->resized_owner);
    lane->resized_block = 0;
}
