#include "agent/stack/rule.h"

#include "agent/stack/reader.h"

enum { WORD_BYTES = 8 };

static uint32_t pack(enum rule_kind kind, int64_t offset_bytes, int64_t fp_words)
{
    int64_t words = offset_bytes / WORD_BYTES, limit = 1 << (RULE_OFFSET_BITS - 1);
    if (offset_bytes % WORD_BYTES || words < -limit || words >= limit || fp_words != (int8_t)fp_words)
        return RULE_GENERAL;
    return kind | (uint32_t)(uint8_t)fp_words << RULE_KIND_BITS | (uint32_t)words << (RULE_KIND_BITS + RULE_FP_BITS);
}

/* Matches the expression "frame pointer + offset", followed by a load or by nothing. */
static bool match_fp_offset(const uint8_t *at, bool with_load, int64_t *offset_bytes)
{
    uint64_t size_bytes = read_uleb(&at);
    const uint8_t *end = at + size_bytes;
    if (size_bytes < 2 || *at++ != OP_BREG0 + REGISTER_FP) return false;
    *offset_bytes = read_sleb(&at);
    return with_load ? at + 1 == end && *at == OP_DEREF : at == end;
}

/* gcc's frame for a function that both realigns the stack and moves it by a varying amount. */
static uint32_t realigned_rule(const struct cfi *cfi)
{
    struct cfi_location fp = cfi->row.registers[REGISTER_FP];
    int64_t cfa_slot, fp_slot;
    if (!match_fp_offset(cfi_expression(cfi, cfi->row.cfa), true, &cfa_slot) || fp.how != CFI_AT_EXPRESSION ||
        !match_fp_offset(cfi_expression(cfi, fp), false, &fp_slot) || fp_slot != 0)
        return RULE_GENERAL;
    return pack(RULE_REALIGNED, cfa_slot, RULE_FP_UNCHANGED);
}

uint32_t rule_from_cfi(const struct cfi *cfi)
{
    const struct cfi_row *row = &cfi->row;
    struct cfi_location pc = row->registers[REGISTER_PC], fp = row->registers[REGISTER_FP];
    if (pc.how == CFI_UNDEFINED) return RULE_OUTERMOST;
    if (cfi->is_signal_frame || pc.how != CFI_AT_OFFSET || pc.operand != -WORD_BYTES ||
        row->registers[REGISTER_SP].how != CFI_SAME)
        return RULE_GENERAL;
    if (row->cfa.how == CFI_IS_EXPRESSION) return realigned_rule(cfi);

    int64_t fp_words = RULE_FP_UNCHANGED;
    if (fp.how == CFI_AT_OFFSET && fp.operand != -WORD_BYTES && fp.operand % WORD_BYTES == 0)
        fp_words = -(int64_t)fp.operand / WORD_BYTES;
    else if (fp.how != CFI_SAME)
        return RULE_GENERAL;
    if (row->cfa.operand == REGISTER_SP) return pack(RULE_FROM_SP, row->cfa_offset, fp_words);
    if (row->cfa.operand == REGISTER_FP) return pack(RULE_FROM_FP, row->cfa_offset, fp_words);
    return RULE_GENERAL;
}
