#include "agent/detour/steps.h"

#include <string.h>

#include "agent/detour/layers.h"
#include "agent/detour/system.h"
#include "agent/record/reallocs.h"
#include "proto/base/text.h"

enum { HELD_SLOTS = 4 };

PLATFORM_INLINE struct caller caller_of(const struct thunk_frame *frame)
{
    return (struct caller){frame->return_address, (uintptr_t)frame->stack, frame->frame_pointer};
}

PLATFORM_INLINE uint64_t result_of(const struct thunk_frame *frame)
{
    return frame->registers[THUNK_RESULT];
}

/* `size_bytes` is for the collector, if it may not have seen the block made. */
static struct event free_event(const struct thunk_frame *frame, uint64_t size_bytes)
{
    const struct role *role = frame->role;
    uint64_t block = frame->block;
    if (role->kinds == KIND_CUSTOM) return (struct event){EVENT(CUSTOM_FREE), 0, block, 0, 1, {role->allocator}};
    if (steps_may_be_unpaired(frame)) return (struct event){EVENT(HEAP_FREE), 0, block, 0, 2, {size_bytes, true}};
    return size_bytes ? record_sized_heap_free(block, size_bytes)
                      : (struct event){.kind = EVENT(HEAP_FREE), .address = block};
}

static uint64_t measure_old_block(const struct thunk_frame *frame)
{
    const struct role *role = frame->role;
    if (!record_free_sizes) return 0;
    if (role->action == ACTION_FREE && role->size.word) return frame->size_bytes;
    return role->measure ? role->measure((void *)frame->block) : 0;
}

/* An allocator may answer a request for nothing with NULL, and a refused alignment is no want of memory. */
static PLATFORM_COLD void record_refusal(const struct thunk_frame *frame)
{
    const struct role *role = frame->role;
    bool is_aligned_well = !role->alignment.word || (frame->alignment && !(frame->alignment & (frame->alignment - 1)));
    if (role->traits & TRAIT_BY_POINTER && role->action == ACTION_ALLOC) is_aligned_well &= frame->alignment >= 8;
    if (!frame->size_bytes || !is_aligned_well || role->traits & TRAIT_IN_PLACE || !record_wants(role->kinds)) return;
    struct caller caller = caller_of(frame);
    record_failure(role->kinds == KIND_HEAP ? FAILED_IN(HEAP) : FAILED_IN(CUSTOM), role->allocator, frame->size_bytes,
                   &caller);
    if (role->kinds == KIND_HEAP) SYSTEM_DELIVER_FAILURE();
}

/* The block that the function has made, or 0. Corrects the frame's size where only the result tells it. */
static uint64_t new_block(struct thunk_frame *frame)
{
    uint64_t result = result_of(frame);
    unsigned traits = frame->role->traits;
    if (traits & TRAIT_BY_POINTER) return (int32_t)result ? 0 : *(const uintptr_t *)frame->extra;
    if (traits & TRAIT_TEXT && result) {
        if (frame->block) return 0;
        frame->size_bytes = strlen((const char *)result) + 1;
    }
    if (!(traits & TRAIT_GIVES_SIZE)) return result;
    if (result < frame->size_bytes) return 0;
    frame->size_bytes += result - frame->size_bytes < frame->extra ? result - frame->size_bytes : frame->extra;
    return frame->block;
}

static void record_block(struct thunk_frame *frame, uint64_t block, uint64_t arena)
{
    struct event made = steps_alloc_event(frame->role, block, frame->size_bytes, arena);
    if (frame->role->kinds == KIND_HEAP)
        heap_events_alloc(caller_of(frame), made);
    else
        record_event(KIND_CUSTOM, caller_of(frame), made);
}

static PLATFORM_NOINLINE void alloc_slowly(struct thunk_frame *frame)
{
    uint64_t block = new_block(frame);
    if (block)
        record_block(frame, block, frame->arena);
    else
        record_refusal(frame);
}

void steps_alloc(struct thunk_frame *frame)
{
    const struct role *role = frame->role;
    if (PLATFORM_LIKELY(role->kinds == KIND_HEAP && result_of(frame) && !frame->arena &&
                        !(role->traits & (TRAIT_BY_POINTER | TRAIT_TEXT))))
        heap_events_alloc(
            caller_of(frame),
            (struct event){.kind = EVENT(HEAP_ALLOC), .address = result_of(frame), .size_bytes = frame->size_bytes});
    else
        alloc_slowly(frame);
}

static PLATFORM_NOINLINE void free_slowly(struct thunk_frame *frame)
{
    record_event(frame->role->kinds, caller_of(frame), free_event(frame, measure_old_block(frame)));
}

void steps_free(struct thunk_frame *frame)
{
    if (frame->role->kinds == KIND_HEAP && !heap_events_admit_free(frame->block)) return;
    if (PLATFORM_LIKELY(frame->role->kinds == KIND_HEAP && !record_free_sizes && !steps_may_be_unpaired(frame)))
        record_event(KIND_HEAP, caller_of(frame), (struct event){.kind = EVENT(HEAP_FREE), .address = frame->block});
    else
        free_slowly(frame);
}

static void hold(struct thunk_frame *frame, struct lane *lane)
{
    frame->lane = lane;
    if (!frame->lane) return;
    frame->stack_node = record_stack(frame->lane, caller_of(frame));
    frame->ticks = record_hold(frame->lane);
    layers_note_hold(frame);
}

static void put_held(const struct thunk_frame *frame, struct event event)
{
    event.stack = record_free_stacks ? frame->stack_node : 0;
    buffer_put(frame->lane, frame->ticks, event);
}

static void begin_realloc(struct thunk_frame *frame)
{
    bool is_heap = frame->role->kinds == KIND_HEAP;
    bool may_be_recorded = !is_heap || !sampler_is_on() || sampled_blocks_may_have(frame->block);
    frame->old_bytes = may_be_recorded ? measure_old_block(frame) : 0;
    frame->ticks = 0;
    hold(frame, is_heap ? heap_events_open_resize(frame->block, HELD_SLOTS) : record_open(KIND_CUSTOM, HELD_SLOTS));
}

/* A block that stays in place keeps its arena. If the sample did not have it, that is known only where the allocator
 * can be asked, and is otherwise taken to be the call's. */
static uint64_t arena_after_realloc(const struct thunk_frame *frame, uint64_t block)
{
    const struct role *role = frame->role;
    bool has_arenas = role->traits & (TRAIT_THREAD_ARENA | TRAIT_ARENA_IN_FLAGS | TRAIT_ASKS_ARENA);
    if (block != frame->block || !has_arenas) return frame->arena;
    if (frame->lane) return frame->lane->resized_block ? frame->lane->resized_owner : STEPS_SAME_ARENA;
    return role->find_arena && !(role->traits & TRAIT_ARENA_IN_FLAGS) ? STEPS_ARENA_TO_ASK : frame->arena;
}

static void end_realloc(struct thunk_frame *frame)
{
    const struct role *role = frame->role;
    uint64_t block = new_block(frame);
    bool is_freed =
        block || role->traits & TRAIT_ALWAYS_FREES || (!frame->size_bytes && !(role->traits & TRAIT_IN_PLACE));
    if (frame->lane) {
        struct event made = steps_alloc_event(role, block, frame->size_bytes, arena_after_realloc(frame, block));
        made.stack = frame->stack_node;
        bool is_made = block && (role->kinds != KIND_HEAP || heap_events_admit(made));
        if (is_freed) put_held(frame, reallocs_tie(free_event(frame, frame->old_bytes), is_made ? block : 0));
        if (is_made) buffer_put(frame->lane, stamp_take(frame->lane), made);
        heap_events_end_resize(frame->lane, is_freed);
    } else if (role->kinds == KIND_HEAP && sampler_is_on() && !frame->ticks) { /* It never had a lane. */
        if (block) record_block(frame, block, arena_after_realloc(frame, block));
    } else if (is_freed) {
        record_lose(role->kinds, block ? 2 : 1);
    }
    if (!block) record_refusal(frame);
}

/* The arena that "arena.N.reset" or "arena.N.destroy" frees. */
static uint64_t arena_of_command(const struct role *role, const char *command)
{
    static const char start[] = "arena.";
    if (!command || !text_starts_with(command, start)) return STEPS_NO_ARENA;
    uint32_t index = 0;
    for (command += strlen(start); *command >= '0' && *command <= '9'; command++)
        index = index * 10 + (uint32_t)(*command - '0');
    return strcmp(command, ".reset") && strcmp(command, ".destroy") ? STEPS_NO_ARENA
                                                                    : steps_numbered_arena(role, index);
}

static void free_arena(const struct thunk_frame *frame)
{
    const struct role *role = frame->role;
    struct event all = {EVENT(CUSTOM_FREE_ALL), 0, 0, 0, frame->arena ? 2 : 1, {role->allocator, frame->arena}};
    if (role->kinds == KIND_CUSTOM)
        record_event(KIND_CUSTOM, caller_of(frame), all);
    else if (frame->arena)
        heap_events_end_owner(caller_of(frame), EVENT(ARENA_FREE), frame->arena);
}

/* Another thread may be given the address of one of the arena's blocks before the call returns. */
static void begin_control(struct thunk_frame *frame)
{
    frame->arena = arena_of_command(frame->role, (const char *)frame->block);
    if (!frame->arena) return;
    sampled_blocks_change_owner(frame->arena, SAMPLED_BLOCKS_IN_DOUBT(frame->arena));
    hold(frame, record_open(KIND_HEAP, HELD_SLOTS));
}

static void end_control(const struct thunk_frame *frame)
{
    if (!frame->arena) return;
    if ((int32_t)result_of(frame)) {
        sampled_blocks_change_owner(SAMPLED_BLOCKS_IN_DOUBT(frame->arena), frame->arena);
    } else {
        sampled_blocks_remove_owner(SAMPLED_BLOCKS_IN_DOUBT(frame->arena));
        if (frame->lane)
            put_held(frame, (struct event){.kind = EVENT(ARENA_FREE), .extra_count = 1, .extras = {frame->arena}});
        else
            record_lose(KIND_HEAP, 1);
    }
    if (frame->lane) record_release(frame->lane);
}

void steps_before(struct thunk_frame *frame)
{
    switch (frame->role->action) {
    case ACTION_REALLOC:
        if (frame->block) begin_realloc(frame);
        return;
    case ACTION_FREE_ARENA: free_arena(frame); return;
    case ACTION_FORGET_ARENA:
        if (frame->arena) heap_events_end_owner(caller_of(frame), EVENT(ARENA_FORGET), frame->arena);
        return;
    case ACTION_CONTROL: begin_control(frame); return;
    default: return;
    }
}

void steps_after(struct thunk_frame *frame)
{
    switch (frame->role->action) {
    case ACTION_REALLOC:
        if (frame->block)
            end_realloc(frame);
        else
            alloc_slowly(frame);
        return;
    case ACTION_NEW_ARENA: /* One at that address may have ended with its thread. */
        if (result_of(frame)) heap_events_end_owner(caller_of(frame), EVENT(ARENA_FORGET), result_of(frame));
        return;
    case ACTION_CONTROL: end_control(frame); return;
    default: return;
    }
}

void steps_abandon(struct thunk_frame *frame, bool is_failure)
{
    if (frame->lane) heap_events_end_resize(frame->lane, false);
    enum action action = frame->role->action;
    if (is_failure && (action == ACTION_ALLOC || action == ACTION_REALLOC)) record_refusal(frame);
}
