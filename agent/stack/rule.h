/* rule.h: the step from a frame to its caller, for the shapes of frame that compilers emit around a call.
 * A rule is 32 bits, and follows only the stack pointer and the frame pointer. */
#ifndef HEAPWIRE_AGENT_STACK_RULE_H
#define HEAPWIRE_AGENT_STACK_RULE_H

#include "agent/stack/cfi.h"
#include "agent/stack/expression.h"
#include "agent/stack/slots.h"

enum rule_kind {
    RULE_FROM_SP = 1, /* The CFA is at an offset from the stack pointer, */
    RULE_FROM_FP,     /* or from the frame pointer, */
    RULE_REALIGNED,   /* or is saved at an offset from the frame pointer, which points at the caller's. */
    RULE_GENERAL,     /* It takes the full walk, as a signal frame does. */
    RULE_OUTERMOST,
    RULE_UNWALKABLE,
    RULE_NO_MODULE, /* Unwalkable for as long as no module is loaded there. */
};

/* The kind is in the lowest bits, and the rest differs between processors. */
enum {
    RULE_KIND_BITS = 3,
    RULE_SIGNAL_RETURN = RULE_GENERAL | 1 << RULE_KIND_BITS, /* A whole rule: see platform_is_signal_return(). */
    RULE_MAX_SLOTS = 3,                                      /* That one step depends on. */
    RULE_MAX_FRAME_BYTES = 16 << 20,
};

/* A function's registers when its callee returns. */
struct stack_frame {
    uintptr_t pc, sp, fp;
};

uint32_t rule_from_cfi(const struct cfi *cfi);

static inline enum rule_kind rule_kind(uint32_t rule)
{
    return (enum rule_kind)(rule & ((1 << RULE_KIND_BITS) - 1));
}

static inline bool rule_is_near_above(uintptr_t address, uintptr_t sp)
{
    return address - sp < RULE_MAX_FRAME_BYTES;
}

/* Steps to the caller. Fails if the rule is not one of the first three kinds, or if the frame pointer leads far from
 * the stack, where only the full walk can look safely. */
static inline bool rule_step(uint32_t rule, struct stack_frame *frame);

/* Appends the slots that decided a step, the one read first at the end. *needs_fp says whether the rest of the walk
 * depends on the caller's frame pointer, and is changed to say the same of this frame's. There must be room for
 * RULE_MAX_SLOTS. Most code keeps ordinary values in that register, so comparing it always would spoil most matches. */
static inline struct stack_slot *rule_add_slots(uint32_t rule, const struct stack_frame *frame,
                                                const struct stack_frame *caller, bool *needs_fp,
                                                struct stack_slot *end);

/* A saved return address without the signature that pointer authentication puts in it. */
static inline uintptr_t rule_plain_address(uintptr_t return_address);

#if defined(__aarch64__)
#include "agent/stack/rule_aarch64.h"
#else
#include "agent/stack/rule_x86_64.h"
#endif

#endif
