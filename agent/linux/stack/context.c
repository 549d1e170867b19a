/* The part of rule.h that asks the C library of Linux. */
#include "agent/stack/rule.h"

#include <ucontext.h>

static void never_run(void)
{
}

uintptr_t rule_context_start(void)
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
