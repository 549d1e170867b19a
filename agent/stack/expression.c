#include "agent/stack/expression.h"

#include "agent/platform.h"
#include "agent/stack/reader.h"

enum { SMALLEST_PAGE_BYTES = 4096, MAX_OPERATIONS = 1000 };

bool expression_load(struct evaluator *evaluator, uintptr_t address, uintptr_t *value)
{
    uintptr_t page = address & -(uintptr_t)SMALLEST_PAGE_BYTES;
    bool is_known = page && page == evaluator->readable_page && address - page <= SMALLEST_PAGE_BYTES - sizeof *value;
    if (!is_known && !platform_is_readable(address)) return false;
    evaluator->readable_page = page;
    memcpy(value, (const void *)address, sizeof *value);
    return true;
}

static bool push(struct evaluator *evaluator, uintptr_t value)
{
    if (evaluator->depth == EXPRESSION_MAX_DEPTH) return false;
    evaluator->stack[evaluator->depth++] = value;
    return true;
}

static bool pop(struct evaluator *evaluator, uintptr_t *value)
{
    if (evaluator->depth == 0) return false;
    *value = evaluator->stack[--evaluator->depth];
    return true;
}

static bool pick(struct evaluator *evaluator, size_t below_top)
{
    return below_top < evaluator->depth && push(evaluator, evaluator->stack[evaluator->depth - 1 - below_top]);
}

static bool run_binary(struct evaluator *e, uint8_t opcode)
{
    uintptr_t left, right;
    if (!pop(e, &right) || !pop(e, &left)) return false;
    switch (opcode) {
    case OP_SWAP: return push(e, right) && push(e, left);
    case OP_AND: return push(e, left & right);
    case OP_OR: return push(e, left | right);
    case OP_XOR: return push(e, left ^ right);
    case OP_PLUS: return push(e, left + right);
    case OP_MINUS: return push(e, left - right);
    case OP_MUL: return push(e, left * right);
    case OP_SHL: return right < 64 && push(e, left << right);
    case OP_SHR: return right < 64 && push(e, left >> right);
    case OP_SHRA: return right < 64 && push(e, (uintptr_t)((intptr_t)left >> right));
    case OP_EQ: return push(e, left == right);
    case OP_NE: return push(e, left != right);
    case OP_GE: return push(e, (intptr_t)left >= (intptr_t)right);
    case OP_GT: return push(e, (intptr_t)left > (intptr_t)right);
    case OP_LE: return push(e, (intptr_t)left <= (intptr_t)right);
    case OP_LT: return push(e, (intptr_t)left < (intptr_t)right);
    default: return false;
    }
}

static bool run_operation(struct evaluator *e, const uint8_t **at, const struct registers *registers)
{
    uint8_t opcode = *(*at)++;
    uintptr_t value = 1;
    if (opcode >= OP_LIT0 && opcode <= OP_LIT31) return push(e, opcode - OP_LIT0);
    if (opcode >= OP_BREG0 && opcode <= OP_BREG31)
        return registers_get(registers, opcode - OP_BREG0, &value) && push(e, value + (uintptr_t)read_sleb(at));
    switch (opcode) {
    case OP_NOP: return true;
    case OP_CONST1U: return push(e, read_unsigned(at, 1));
    case OP_CONST2U: return push(e, read_unsigned(at, 2));
    case OP_CONST4U: return push(e, read_unsigned(at, 4));
    case OP_CONST1S: return push(e, (uintptr_t)read_signed(at, 1));
    case OP_CONST2S: return push(e, (uintptr_t)read_signed(at, 2));
    case OP_CONST4S: return push(e, (uintptr_t)read_signed(at, 4));
    case OP_ADDR:
    case OP_CONST8U:
    case OP_CONST8S: return push(e, read_unsigned(at, 8));
    case OP_CONSTU: return push(e, read_uleb(at));
    case OP_CONSTS: return push(e, (uintptr_t)read_sleb(at));
    case OP_DUP: return pick(e, 0);
    case OP_OVER: return pick(e, 1);
    case OP_PICK: return pick(e, read_unsigned(at, 1));
    case OP_DROP: return pop(e, &value);
    case OP_DEREF: return pop(e, &value) && expression_load(e, value, &value) && push(e, value);
    case OP_NEG: return pop(e, &value) && push(e, -value);
    case OP_NOT: return pop(e, &value) && push(e, ~value);
    case OP_PLUS_UCONST: return pop(e, &value) && push(e, value + read_uleb(at));
    case OP_BRA:
    case OP_SKIP: {
        int64_t distance = read_signed(at, 2);
        if (opcode == OP_BRA && !pop(e, &value)) return false;
        if (value) *at += distance;
        return true;
    }
    default: return run_binary(e, opcode);
    }
}

bool expression_evaluate(struct evaluator *evaluator, const uint8_t *expression, const struct registers *registers,
                         const uintptr_t *cfa, uintptr_t *result)
{
    uint64_t size_bytes = read_uleb(&expression);
    evaluator->depth = 0;
    if (cfa) push(evaluator, *cfa);
    const uint8_t *at = expression;
    for (unsigned done = 0; at < expression + size_bytes; done++)
        if (done == MAX_OPERATIONS || at < expression || !run_operation(evaluator, &at, registers)) return false;
    return pop(evaluator, result);
}
