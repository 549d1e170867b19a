/* rule_x86_64.h: the inline part of rule.h for x86-64. Include rule.h instead. */
#ifndef HEAPWIRE_AGENT_STACK_RULE_X86_64_H
#define HEAPWIRE_AGENT_STACK_RULE_X86_64_H

/* From the lowest bit: the kind, how many words below the CFA the caller's frame pointer is saved, and the offset in
 * words. The return address is always one word below the CFA, so 1 can stand for a frame pointer that is not saved.
 * Both numbers are signed: on Windows, a function may save registers above the CFA. */
enum { RULE_FP_BITS = 8, RULE_OFFSET_BITS = 21, RULE_FP_UNCHANGED = 1 };

static inline size_t rule_fp_words(uint32_t rule)
{
    return (size_t)(int8_t)(rule >> RULE_KIND_BITS);
}

static inline uintptr_t rule_offset_bytes(uint32_t rule)
{
    return (uintptr_t)(intptr_t)((int32_t)rule >> (RULE_KIND_BITS + RULE_FP_BITS)) * sizeof(uintptr_t);
}

static inline bool rule_step(uint32_t rule, struct stack_frame *frame)
{
    uintptr_t cfa, fp;
    if (rule_kind(rule) <= RULE_FROM_FP) {
        cfa = (rule_kind(rule) == RULE_FROM_SP ? frame->sp : frame->fp) + rule_offset_bytes(rule);
        if (!rule_is_near_above(cfa - sizeof cfa, frame->sp)) return false;
        uintptr_t saved = slot_read(cfa - rule_fp_words(rule) * sizeof cfa);
        fp = rule_fp_words(rule) == RULE_FP_UNCHANGED ? frame->fp : saved;
    } else {
        uintptr_t cfa_slot = frame->fp + rule_offset_bytes(rule);
        if (rule_kind(rule) != RULE_REALIGNED || !rule_is_near_above(cfa_slot, frame->sp)) return false;
        cfa = slot_read(cfa_slot);
        if (!rule_is_near_above(cfa - sizeof cfa, frame->fp)) return false;
        fp = slot_read(frame->fp);
    }
    *frame = (struct stack_frame){slot_read(cfa - sizeof cfa), cfa, fp};
    return true;
}

static inline struct stack_slot *rule_add_slots(uint32_t rule, const struct stack_frame *frame,
                                                const struct stack_frame *caller, bool *needs_fp,
                                                struct stack_slot *end)
{
    *end++ = (struct stack_slot){caller->sp - sizeof caller->sp, caller->pc};
    if (rule_kind(rule) == RULE_REALIGNED) {
        if (*needs_fp) *end++ = (struct stack_slot){frame->fp, caller->fp};
        *end++ = (struct stack_slot){frame->fp + rule_offset_bytes(rule), caller->sp};
        *needs_fp = true;
        return end;
    }
    bool is_saved = rule_fp_words(rule) != RULE_FP_UNCHANGED;
    *end = (struct stack_slot){caller->sp - rule_fp_words(rule) * sizeof caller->sp, caller->fp};
    end += *needs_fp & is_saved;
    *needs_fp = (rule_kind(rule) == RULE_FROM_FP) | (*needs_fp & !is_saved);
    return end;
}

static inline uintptr_t rule_plain_address(uintptr_t return_address)
{
    return return_address;
}

#endif
