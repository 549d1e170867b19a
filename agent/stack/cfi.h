/* cfi.h: call frame information, which tells how the caller's registers are found from one instruction. Each port
 * reads it from its own unwind tables, in platform_find_cfi().
 * The CFA is the stack pointer as it was in the caller, before the call. */
#ifndef HEAPWIRE_AGENT_STACK_CFI_H
#define HEAPWIRE_AGENT_STACK_CFI_H

#include "agent/stack/registers.h"

enum cfi_how {
    CFI_SAME,          /* The register still has the caller's value. */
    CFI_UNDEFINED,     /* Lost. For the return address it marks the outermost frame. */
    CFI_AT_OFFSET,     /* Saved at CFA + operand. */
    CFI_IS_OFFSET,     /* Equal to CFA + operand. */
    CFI_IN_REGISTER,   /* Held in register number operand. */
    CFI_AT_EXPRESSION, /* Saved at the address that cfi_expression() gives. */
    CFI_IS_EXPRESSION,
};

struct cfi_location {
    enum cfi_how how;
    int32_t operand;
};

struct cfi_row {
    struct cfi_location cfa; /* CFI_IN_REGISTER, to which cfa_offset is added, or CFI_IS_EXPRESSION. */
    int64_t cfa_offset;
    struct cfi_location registers[REGISTER_COUNT];
};

enum { CFI_MAX_REMEMBERED = 8 };

/* The answer and the room to work it out, which is too much for a fiber's stack. */
struct cfi {
    struct cfi_row row;
    bool is_signal_frame; /* Its caller was interrupted, and made no call. */
    const uint8_t *table;
    struct cfi_row initial, remembered[CFI_MAX_REMEMBERED];
};

/* A location's expression, which begins with its length. */
static inline const uint8_t *cfi_expression(const struct cfi *cfi, struct cfi_location location)
{
    return cfi->table + location.operand;
}

#endif
