/* expression.h: evaluates the DWARF expressions of unwind tables, and never faults on what they read. */
#ifndef HEAPWIRE_AGENT_STACK_EXPRESSION_H
#define HEAPWIRE_AGENT_STACK_EXPRESSION_H

#include "agent/stack/registers.h"

#include <stddef.h>

/* DW_OP_* */
enum {
    OP_ADDR = 0x03,
    OP_DEREF = 0x06,
    OP_CONST1U = 0x08,
    OP_CONST1S,
    OP_CONST2U,
    OP_CONST2S,
    OP_CONST4U,
    OP_CONST4S,
    OP_CONST8U,
    OP_CONST8S,
    OP_CONSTU,
    OP_CONSTS,
    OP_DUP,
    OP_DROP,
    OP_OVER,
    OP_PICK,
    OP_SWAP,
    OP_AND = 0x1a,
    OP_MINUS = 0x1c,
    OP_MUL = 0x1e,
    OP_NEG,
    OP_NOT,
    OP_OR,
    OP_PLUS,
    OP_PLUS_UCONST,
    OP_SHL,
    OP_SHR,
    OP_SHRA,
    OP_XOR,
    OP_BRA,
    OP_EQ,
    OP_GE,
    OP_GT,
    OP_LE,
    OP_LT,
    OP_NE,
    OP_SKIP,
    OP_LIT0,
    OP_LIT31 = 0x4f,
    OP_BREG0 = 0x70,
    OP_BREG31 = 0x8f,
    OP_NOP = 0x96,
};

enum { EXPRESSION_MAX_DEPTH = 32 };

struct evaluator {
    uintptr_t readable_page; /* The last one found so. Set it to 0 before each walk. */
    size_t depth;
    uintptr_t stack[EXPRESSION_MAX_DEPTH];
};

/* Reads a word, or fails if there is no memory at the address. */
bool expression_load(struct evaluator *evaluator, uintptr_t address, uintptr_t *value);

/* The expression begins with its length. cfa is its input, or NULL for the expression that gives the CFA. */
bool expression_evaluate(struct evaluator *evaluator, const uint8_t *expression, const struct registers *registers,
                         const uintptr_t *cfa, uintptr_t *result);

#endif
