/* heap_events.h: records the heap's calls: all of them, or in a sampled capture just those of the sample's blocks.
 *
 * Every hook of the heap goes through here, so that sampled_blocks.h has exactly the blocks that the collector takes to
 * be live. The caller has asked record_wants(). Threads: as for record.h. */
#ifndef HEAPWIRE_AGENT_RECORD_HEAP_EVENTS_H
#define HEAPWIRE_AGENT_RECORD_HEAP_EVENTS_H

#include "agent/record/sampled_blocks.h"
#include "agent/record/sampler.h"

/* The parts of the functions below that only a sampled capture runs. */
bool heap_events_admit_to_sample(uint64_t block, uint64_t size_bytes, uint64_t owner);
bool heap_events_leave_sample(uint64_t block);
struct lane *heap_events_open_sampled_resize(uint64_t old, unsigned slot_count);
void heap_events_end_sampled_resize(struct lane *lane, bool is_freed);

/* Whether the event of a new block is to be recorded. Ask once for each block. */
PLATFORM_INLINE bool heap_events_admit(struct event made)
{
    unsigned mode = record_mode();
    if (mode < SAMPLER_NUMBER_UNIT) return true;
    return !sampler_skips(mode, made.size_bytes) &&
           heap_events_admit_to_sample(made.address, made.size_bytes, made.extras[0] | made.extras[2]);
}

/* The same for a block that is about to be freed. */
PLATFORM_INLINE bool heap_events_admit_free(uint64_t block)
{
    unsigned mode = record_mode();
    if (mode < SAMPLER_NUMBER_UNIT) return true;
    return (sampled_blocks_may_have(block) || platform_local()->sampler.mode != mode) &&
           heap_events_leave_sample(block);
}

/* `made` is an EVENT_HEAP_ALLOC. If it is dropped, so is the block's free. */
PLATFORM_INLINE void heap_events_alloc(struct caller caller, struct event made)
{
    if (heap_events_admit(made) && !record_event(KIND_HEAP, caller, made)) heap_events_admit_free(made.address);
}

/* An allocator may answer a request for nothing with NULL. */
PLATFORM_INLINE void heap_events_failure(size_t size_bytes, struct caller caller)
{
    sampler_drop_gap();
    if (size_bytes)
        record_failure(FAILED_IN(HEAP), 0, size_bytes,
                       &(struct caller){caller.return_address, caller.stack_pointer, caller.frame_pointer});
}

/* For a block that is in no arena. NULL is a failure. */
PLATFORM_INLINE void heap_events_result(const void *block, size_t size_bytes, struct caller caller)
{
    struct event made = {.kind = EVENT(HEAP_ALLOC), .address = (uintptr_t)block, .size_bytes = size_bytes};
    if (PLATFORM_LIKELY(block))
        heap_events_alloc(caller, made);
    else
        heap_events_failure(size_bytes, caller);
}

/* Before a realloc of a block: a lane for its free and for the new block, which heap_events_admit() has yet to admit.
 * Without one, both events are lost in an exact capture. In a sampled one, what remains is a plain allocation. */
PLATFORM_INLINE struct lane *heap_events_open_resize(uint64_t old, unsigned slot_count)
{
    if (!sampler_is_on()) return record_open(KIND_HEAP, slot_count);
    return sampled_blocks_may_have(old) ? heap_events_open_sampled_resize(old, slot_count) : NULL;
}

/* In place of record_release(), also for a call that never returned. It takes the lane of any call. */
PLATFORM_INLINE void heap_events_end_resize(struct lane *lane, bool is_freed)
{
    if (lane->resized_block) heap_events_end_sampled_resize(lane, is_freed);
    record_release(lane);
}

/* Records an EVENT_HEAP_DESTROY, EVENT_ARENA_FREE or EVENT_ARENA_FORGET, before its call. */
PLATFORM_INLINE void heap_events_end_owner(struct caller caller, unsigned kind, uint64_t owner)
{
    if (kind == EVENT(ARENA_FORGET))
        sampled_blocks_change_owner(owner, 0);
    else
        sampled_blocks_remove_owner(owner);
    record_event(KIND_HEAP, caller, (struct event){.kind = kind, .extra_count = 1, .extras = {owner}});
}

#endif
