#include "agent/stack/rule.h"

enum { WORD_BYTES = 8 };

static bool fits(int64_t size_bytes, unsigned bits)
{
    return size_bytes >= 0 && size_bytes % WORD_BYTES == 0 && size_bytes / WORD_BYTES < 1 << bits;
}

uint32_t rule_from_cfi(const struct cfi *cfi)
{
    const struct cfi_row *row = &cfi->row;
    struct cfi_location pc = row->registers[REGISTER_PC], fp = row->registers[REGISTER_FP];
    if (pc.how == CFI_UNDEFINED) return RULE_OUTERMOST;
    if (cfi->is_signal_frame || pc.how != CFI_AT_OFFSET || pc.operand >= 0 || row->cfa.how != CFI_IN_REGISTER ||
        (row->cfa.operand != REGISTER_SP && row->cfa.operand != REGISTER_FP) ||
        row->registers[REGISTER_SP].how != CFI_SAME || !fits(row->cfa_offset, RULE_OFFSET_BITS))
        return RULE_GENERAL;

    uint32_t rule = row->cfa.operand == REGISTER_SP ? RULE_FROM_SP : RULE_FROM_FP;
    if (fp.how == CFI_AT_OFFSET && fp.operand == (int64_t)pc.operand - WORD_BYTES)
        rule |= RULE_SAVES_FP;
    else if (fp.how != CFI_SAME)
        return RULE_GENERAL;

    int64_t place_bytes = row->cfa_offset + pc.operand;
    if (!fits(place_bytes, RULE_PLACE_BITS)) {
        rule |= RULE_SAVES_AT_TOP;
        place_bytes = -(int64_t)pc.operand;
        if (!fits(place_bytes, RULE_PLACE_BITS)) return RULE_GENERAL;
    }
    return rule | (uint32_t)(place_bytes / WORD_BYTES) << RULE_PLACE_SHIFT |
           (uint32_t)(row->cfa_offset / WORD_BYTES) << RULE_OFFSET_SHIFT;
}
