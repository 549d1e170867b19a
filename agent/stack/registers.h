/* registers.h: the machine's registers, by their DWARF numbers. */
#ifndef HEAPWIRE_AGENT_STACK_REGISTERS_H
#define HEAPWIRE_AGENT_STACK_REGISTERS_H

#include <stdbool.h>
#include <stdint.h>

/* REGISTER_PC is the tables' column for the return address. REGISTER_LINK is where a call leaves that address, which
 * is known only in a frame that a signal interrupted. */
#if defined(__x86_64__) || defined(_M_X64)
enum { REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_PC = 16, REGISTER_COUNT = 17, REGISTER_LINK = REGISTER_COUNT };
#elif defined(__aarch64__)
enum { REGISTER_FP = 29, REGISTER_PC = 30, REGISTER_SP = 31, REGISTER_LINK = 32, REGISTER_COUNT = 33 };
#else
#error "The stack walk does not know this architecture."
#endif

struct registers {
    uintptr_t values[REGISTER_COUNT];
    uint64_t known; /* A bit for each. */
};

static inline bool registers_get(const struct registers *registers, uint64_t number, uintptr_t *value)
{
    if (number >= REGISTER_COUNT || !(registers->known >> number & 1)) return false;
    *value = registers->values[number];
    return true;
}

static inline void registers_set(struct registers *registers, unsigned number, uintptr_t value)
{
    registers->values[number] = value;
    registers->known |= UINT64_C(1) << number;
}

#endif
