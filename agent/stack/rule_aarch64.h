/* rule_aarch64.h: the inline part of rule.h for 64-bit Arm. Include rule.h instead. */
#ifndef HEAPWIRE_AGENT_STACK_RULE_AARCH64_H
#define HEAPWIRE_AGENT_STACK_RULE_AARCH64_H

/* From the lowest bit: the kind, two flags, where the return address is saved, and the CFA's offset, both in words.
 * GCC saves registers at the bottom of a frame and Clang at the top, so that place counts up from the base register or
 * down from the CFA. A saved frame pointer is in the word below it. */
enum {
    RULE_SAVES_FP = 1 << RULE_KIND_BITS,
    RULE_SAVES_AT_TOP = RULE_SAVES_FP << 1,
    RULE_PLACE_SHIFT = RULE_KIND_BITS + 2,
    RULE_PLACE_BITS = 8,
    RULE_OFFSET_SHIFT = RULE_PLACE_SHIFT + RULE_PLACE_BITS,
    RULE_OFFSET_BITS = 32 - RULE_OFFSET_SHIFT,
};

static inline uintptr_t rule_offset_bytes(uint32_t rule)
{
    return (rule >> RULE_OFFSET_SHIFT) * sizeof(uintptr_t);
}

static inline uintptr_t rule_pc_slot(uint32_t rule, uintptr_t cfa)
{
    uintptr_t place_bytes = (rule >> RULE_PLACE_SHIFT & ((1 << RULE_PLACE_BITS) - 1)) * sizeof cfa;
    return cfa - (rule & RULE_SAVES_AT_TOP ? place_bytes : rule_offset_bytes(rule) - place_bytes);
}

/* This is xpaclri, which does nothing on a processor without pointer authentication. */
static inline uintptr_t rule_plain_address(uintptr_t return_address)
{
    register uintptr_t link __asm__("x30") = return_address;
    __asm__("hint #7" : "+r"(link));
    return link;
}

static inline bool rule_step(uint32_t rule, struct stack_frame *frame)
{
    if (rule_kind(rule) > RULE_FROM_FP) return false;
    uintptr_t cfa = (rule_kind(rule) == RULE_FROM_SP ? frame->sp : frame->fp) + rule_offset_bytes(rule);
    uintptr_t pc_slot = rule_pc_slot(rule, cfa);
    if (!rule_is_near_above(pc_slot, frame->sp)) return false;
    uintptr_t fp = rule & RULE_SAVES_FP ? slot_read(pc_slot - sizeof fp) : frame->fp;
    *frame = (struct stack_frame){rule_plain_address(slot_read(pc_slot)), cfa, fp};
    return true;
}

static inline struct stack_slot *rule_add_slots(uint32_t rule, const struct stack_frame *frame,
                                                const struct stack_frame *caller, bool *needs_fp,
                                                struct stack_slot *end)
{
    (void)frame;
    uintptr_t pc_slot = rule_pc_slot(rule, caller->sp);
    *end++ = (struct stack_slot){pc_slot, slot_read(pc_slot)}; /* With its signature, unlike caller->pc. */
    bool is_saved = rule & RULE_SAVES_FP;
    *end = (struct stack_slot){pc_slot - sizeof pc_slot, caller->fp};
    end += *needs_fp & is_saved;
    *needs_fp = (rule_kind(rule) == RULE_FROM_FP) | (*needs_fp & !is_saved);
    return end;
}

#endif
