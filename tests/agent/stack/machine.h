/* machine.h: the parts of subject.c that are written for each processor. */
#ifndef HEAPWIRE_TESTS_AGENT_STACK_MACHINE_H
#define HEAPWIRE_TESTS_AGENT_STACK_MACHINE_H

#include <signal.h>
#include <stdlib.h>
#include <time.h>

/* Finds its caller through the register OTHER_BASE, as x86-64's lazy binder does. */
void frame_on_other_base(void (*callback)(int), int argument);

#if defined(__aarch64__)

#if defined(__clang__)
#define FILL_FRAME_POINTER(value) __asm__ volatile("mov x29, %0" : : "r"(value) : "x29")
#else
/* GCC never uses that register for values, so it would not save it. */
#define FILL_FRAME_POINTER(value) (void)(value)
#endif
#define OTHER_BASE "x20"

__asm__(".pushsection .text\n"
        "frame_on_other_base: .cfi_startproc\n"
        "stp x20, x30, [sp, #-16]!; .cfi_adjust_cfa_offset 16; .cfi_offset x20, -16; .cfi_offset x30, -8\n"
        "mov x20, sp; .cfi_def_cfa_register x20\n"
        "and sp, x20, #-64; mov x2, x0; mov w0, w1; blr x2\n"
        "mov sp, x20; .cfi_def_cfa_register sp\n"
        "ldp x20, x30, [sp], #16; .cfi_adjust_cfa_offset -16; .cfi_restore x20; .cfi_restore x30\n"
        "ret; .cfi_endproc\n"
        ".popsection");

/* A program cannot step itself here, so a timer sends the SIGTRAPs, to wherever it finds the program. */
static void toggle_stepping(void)
{
    static timer_t timer;
    static int is_on;
    static const struct itimerspec often = {{0, 1000000}, {0, 1000000}};
    struct sigevent trap = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGTRAP};
    is_on = !is_on;
    if (is_on ? timer_create(CLOCK_MONOTONIC, &trap, &timer) || timer_settime(timer, 0, &often, NULL)
              : timer_delete(timer))
        abort();
}

#else

#define FILL_FRAME_POINTER(value) __asm__ volatile("mov %0, %%rbp" : : "r"(value) : "rbp")
#define OTHER_BASE "rbx"

__asm__(".pushsection .text\n"
        "frame_on_other_base: .cfi_startproc\n"
        "push %rbx; .cfi_adjust_cfa_offset 8; .cfi_offset rbx, -16\n"
        "mov %rsp, %rbx; .cfi_def_cfa_register rbx\n"
        "and $-64, %rsp; mov %rdi, %rax; mov %esi, %edi; call *%rax\n"
        "mov %rbx, %rsp; .cfi_def_cfa_register rsp\n"
        "pop %rbx; .cfi_adjust_cfa_offset -8; .cfi_restore rbx\n"
        "ret; .cfi_endproc\n"
        ".popsection");

/* With the trap flag set, each instruction is followed by a SIGTRAP. */
__attribute__((noinline)) static void toggle_stepping(void)
{
    __asm__ volatile("pushfq; .cfi_adjust_cfa_offset 8; xorq $0x100, (%%rsp); popfq; .cfi_adjust_cfa_offset -8" ::
                         : "memory", "cc");
}

#endif

#endif
