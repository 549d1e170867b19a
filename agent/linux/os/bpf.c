#include "agent/linux/os/bpf.h"

#include <stdbool.h>
#include <string.h>

struct machine {
    uint32_t a, x, memory[BPF_MEMWORDS];
};

static bool load(const struct machine *machine, struct sock_filter step, const struct seccomp_data *call, uint32_t *out)
{
    switch (BPF_MODE(step.code)) {
    case BPF_IMM: *out = step.k; return true;
    case BPF_LEN: *out = sizeof *call; return true;
    case BPF_MEM:
        if (step.k >= BPF_MEMWORDS) return false;
        *out = machine->memory[step.k];
        return true;
    case BPF_ABS:
        if (step.k >= sizeof *call || step.k % sizeof *out) return false;
        memcpy(out, (const char *)call + step.k, sizeof *out);
        return step.k - offsetof(struct seccomp_data, instruction_pointer) >= sizeof call->instruction_pointer;
    default: return false;
    }
}

static bool calculate(unsigned operation, uint32_t operand, uint32_t *a)
{
    switch (operation) {
    case BPF_ADD: *a += operand; return true;
    case BPF_SUB: *a -= operand; return true;
    case BPF_MUL: *a *= operand; return true;
    case BPF_OR: *a |= operand; return true;
    case BPF_AND: *a &= operand; return true;
    case BPF_XOR: *a ^= operand; return true;
    case BPF_LSH: *a <<= operand % 32; return true;
    case BPF_RSH: *a >>= operand % 32; return true;
    case BPF_NEG: *a = 0 - *a; return true;
    case BPF_DIV:
        if (operand) *a /= operand;
        return operand != 0;
    default: return false;
    }
}

static size_t steps_to_skip(struct sock_filter step, uint32_t a, uint32_t operand)
{
    switch (BPF_OP(step.code)) {
    case BPF_JA: return step.k;
    case BPF_JEQ: return a == operand ? step.jt : step.jf;
    case BPF_JGT: return a > operand ? step.jt : step.jf;
    case BPF_JGE: return a >= operand ? step.jt : step.jf;
    case BPF_JSET: return a & operand ? step.jt : step.jf;
    default: return BPF_MAXINSNS;
    }
}

uint32_t bpf_run(const struct sock_filter *program, size_t length, const struct seccomp_data *call)
{
    struct machine machine = {0};
    bool is_sound = true;
    for (size_t at = 0; is_sound && at < length; at++) {
        struct sock_filter step = program[at];
        uint32_t operand = BPF_SRC(step.code) == BPF_X ? machine.x : step.k;
        switch (BPF_CLASS(step.code)) {
        case BPF_LD: is_sound = load(&machine, step, call, &machine.a); break;
        case BPF_LDX: is_sound = load(&machine, step, call, &machine.x); break;
        case BPF_ST:
        case BPF_STX:
            is_sound = step.k < BPF_MEMWORDS;
            if (is_sound) machine.memory[step.k] = BPF_CLASS(step.code) == BPF_ST ? machine.a : machine.x;
            break;
        case BPF_ALU: is_sound = calculate(BPF_OP(step.code), operand, &machine.a); break;
        case BPF_JMP: at += steps_to_skip(step, machine.a, operand); break;
        case BPF_RET: return BPF_RVAL(step.code) == BPF_A ? machine.a : step.k;
        default:
            if (BPF_MISCOP(step.code) == BPF_TAX) machine.x = machine.a;
            machine.a = machine.x;
        }
    }
    return SECCOMP_RET_KILL;
}
