/* walk.h: one thread's walk by cached rules. It keeps the last stack, and once the new one reaches a frame of that,
 * only verifies the rest. */
#ifndef HEAPWIRE_AGENT_STACK_WALK_H
#define HEAPWIRE_AGENT_STACK_WALK_H

#include "agent/stack/full_walk.h"
#include "agent/stack/intern.h"
#include "agent/stack/return_sites.h"

struct walk_frame {
    struct stack_frame registers; /* fp is right only if needs_fp. */
    uint32_t slot_count;          /* Of the slots that lead from here to the outermost frame. */
    bool needs_fp;
};

struct walk_step {
    struct stack_frame registers;
    struct return_site site;
};

/* The last stack is in frames, codes and hashes, from the outermost frame at 1 to the innermost at depth.
 * Index 0 is for the marker of a stack that is not whole. */
struct walk {
    struct intern_tagging tagging;
    size_t depth; /* 0 if nothing is remembered. */
    size_t max_depth;
    bool is_truncated;
    struct walk_frame *frames;
    uint32_t *codes;
    uint64_t *hashes;
    struct stack_slot *slots;
    struct walk_step *steps; /* The frames of the walk under way that are not shared, innermost first. */
    struct full_walk *full;
};

/* memory is zeroed, aligned for any type, and of walk_memory_bytes(). Shallow stacks leave most of it untouched. */
size_t walk_memory_bytes(size_t max_depth);
void walk_init(struct walk *walk, size_t max_depth, void *memory);

/* Returns the stack's node, or 0 as intern.h says. Afterwards, frames[depth] tells what it depended on. */
uint32_t walk_stack(struct walk *walk, uintptr_t pc, uintptr_t sp, uintptr_t fp);

static inline void walk_forget(struct walk *walk)
{
    walk->depth = 0;
}

#endif
