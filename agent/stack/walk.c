#include "agent/stack/walk.h"

#include "agent/platform.h"
#include "agent/stack/intern.h"

size_t walk_memory_bytes(size_t max_depth)
{
    size_t frame_bytes = sizeof(struct walk_frame) + sizeof(struct walk_step) +
                         RULE_MAX_SLOTS * sizeof(struct stack_slot) + sizeof(uint64_t) + sizeof(uint32_t);
    return sizeof(struct full_walk) + (max_depth + 1) * frame_bytes;
}

void walk_init(struct walk *walk, size_t max_depth, void *memory)
{
    size_t count = max_depth + 1;
    *walk = (struct walk){.max_depth = max_depth, .full = memory};
    walk->frames = (struct walk_frame *)(walk->full + 1);
    walk->steps = (struct walk_step *)(walk->frames + count);
    walk->slots = (struct stack_slot *)(walk->steps + count);
    walk->hashes = (uint64_t *)(walk->slots + count * RULE_MAX_SLOTS);
    walk->codes = (uint32_t *)(walk->hashes + count);
}

static uint32_t intern_codes(struct walk *walk, size_t first, size_t count)
{
    uint64_t hash = INTERN_EMPTY_HASH;
    for (size_t i = first; i < first + count; i++) walk->hashes[i] = hash = intern_hash(hash, walk->codes[i]);
    return intern_stack(walk->codes + first, walk->hashes + first, count, &walk->tagging);
}

static PLATFORM_COLD uint32_t walk_in_full(struct walk *walk, const struct stack_frame *start)
{
    walk_forget(walk);
    size_t end = walk->max_depth + 1;
    size_t count = full_walk(walk->full, start, walk->max_depth, walk->codes + end);
    return count ? intern_codes(walk, end - count, count) : 0;
}

/* Keeps the outermost `shared` frames, and puts the first `count` steps inside them. */
static inline uint32_t extend(struct walk *walk, size_t shared, size_t count)
{
    struct walk_frame *frame = walk->frames + shared;
    struct stack_slot *const slots = walk->slots, *slots_end = slots + frame->slot_count;
    uint32_t *const codes = walk->codes;
    uint64_t *const hashes = walk->hashes, hash = hashes[shared];
    bool needs_fp = frame->needs_fp;
    size_t depth = shared;
    for (const struct walk_step *first = walk->steps, *step = first + count; step-- != first;) {
        slots_end = rule_add_slots(step->site.rule, &step->registers, &frame->registers, &needs_fp, slots_end);
        *++frame = (struct walk_frame){step->registers, (uint32_t)(slots_end - slots), needs_fp};
        codes[++depth] = step->site.code;
        hashes[depth] = hash = intern_hash(hash, step->site.code);
    }
    walk->depth = depth;
    return intern_stack(codes, hashes, depth + 1, &walk->tagging);
}

/* Begins a stack that shares nothing with the last, from the last of its steps. */
static bool set_outermost(struct walk *walk, size_t step_count)
{
    const struct walk_step *last = &walk->steps[step_count - 1];
    walk_forget(walk);
    if (!return_sites_end_marker(last->site, step_count == walk->max_depth, &walk->codes[0])) return false;
    walk->is_truncated = rule_kind(last->site.rule) < RULE_OUTERMOST;
    walk->hashes[0] = intern_hash(INTERN_EMPTY_HASH, walk->codes[0]);
    walk->frames[1] = (struct walk_frame){.registers = last->registers};
    walk->codes[1] = last->site.code;
    walk->hashes[1] = intern_hash(walk->hashes[0], last->site.code);
    return true;
}

/* Whether a stack of this depth ends where the last one did, given the same outer frames. */
static inline bool ends_alike(const struct walk *walk, size_t depth)
{
    return walk->is_truncated ? depth == walk->max_depth : depth <= walk->max_depth;
}

uint32_t walk_stack(struct walk *walk, uintptr_t pc, uintptr_t sp, uintptr_t fp)
{
    struct stack_frame now = {pc, sp, fp};
    struct walk_step *const steps = walk->steps;
    const struct walk_frame *const frames = walk->frames;
    const struct walk_frame *old = frames + walk->depth;
    uintptr_t changed_address = 0; /* No frame inside a slot that has changed can be shared. */
    size_t count = 0;

    walk->frames[0].registers.sp = UINTPTR_MAX; /* Ends the search for a shared frame. */
    for (;;) {
        while (old->registers.sp < now.sp) old--;
        if (old->registers.sp == now.sp && old->registers.pc == now.pc && now.sp > changed_address &&
            (!old->needs_fp || old->registers.fp == now.fp) && ends_alike(walk, (size_t)(old - frames) + count)) {
            const struct stack_slot *change = slots_find_change(walk->slots, walk->slots + old->slot_count);
            if (!change) return extend(walk, (size_t)(old - frames), count);
            changed_address = change->address;
        }
        struct return_site site = return_sites_get(now.pc, &walk->full->cfi);
        if (!site.rule) return 0;
        steps[count++] = (struct walk_step){now, site};
        if (count == walk->max_depth || rule_kind(site.rule) >= RULE_OUTERMOST) break;
        if (!rule_step(site.rule, &now)) return walk_in_full(walk, &steps[0].registers);
    }
    return set_outermost(walk, count) ? extend(walk, 1, count - 1) : 0;
}
