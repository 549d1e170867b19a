/* The stack frames that begin with a saved context: those of fibers and of signal handlers. */
#include <signal.h>
#include <ucontext.h>

#include "agent/platform.h"
#include "agent/stack/expression.h"
#include "agent/stack/slots.h"

static void never_run(void)
{
}

uintptr_t platform_fiber_start(void)
{
    /* The C library does not export that address, so make a context and look. */
    static ucontext_t context;
    static uintptr_t stack[32];
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&context, never_run, 0);
#if defined(__aarch64__)
    return context.uc_mcontext.regs[30];
#else
    return slot_read((uintptr_t)context.uc_mcontext.gregs[REG_RSP]);
#endif
}

#if defined(__aarch64__)

enum { WORD_BYTES = 8, INSTRUCTION_BYTES = 4, X30 = 30 };

/* The kernel's two instructions, which it promises to unwinders. A second signal may interrupt the first of them. */
bool platform_is_signal_return(uintptr_t return_address)
{
    static const uint32_t code[] = {0xd2801168, 0xd4000001}; /* mov x8, #139; svc #0 */
    uintptr_t address = return_address & -(uintptr_t)INSTRUCTION_BYTES;
    return platform_is_readable(address) && memcmp((const void *)address, code, sizeof code) == 0;
}

bool platform_leave_signal_frame(struct evaluator *evaluator, struct registers *registers)
{
    /* The stack has a siginfo_t and then a ucontext_t, in which x0 to x30, sp and pc follow each other. */
    enum { SAVED_PC = 32 };
    uintptr_t saved, value;
    if (!registers_get(registers, REGISTER_SP, &saved)) return false;
    saved += sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs);
    for (unsigned i = 0; i <= SAVED_PC; i++, saved += WORD_BYTES) {
        if (!expression_load(evaluator, saved, &value)) return false;
        registers_set(registers, i == X30 ? REGISTER_LINK : i == SAVED_PC ? REGISTER_PC : i, value);
    }
    return true;
}

#else

/* The system's unwind tables describe signal frames. */
bool platform_is_signal_return(uintptr_t return_address)
{
    (void)return_address;
    return false;
}

bool platform_leave_signal_frame(struct evaluator *evaluator, struct registers *registers)
{
    (void)evaluator, (void)registers;
    return false;
}

#endif
