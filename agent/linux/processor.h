/* processor.h: the facts in which Linux differs between processors, off the recording path. */
#ifndef HEAPWIRE_AGENT_LINUX_PROCESSOR_H
#define HEAPWIRE_AGENT_LINUX_PROCESSOR_H

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)

#include <cpuid.h>

#define PROCESSOR_NAME "x86_64"
#define PROCESSOR_CLOCK_SOURCE "tsc" /* The kernel's name for what platform_counter() reads. */

static inline bool processor_has_counter(void)
{
    enum { EXTENDED_FEATURES = 0x80000001, HAS_RDTSCP = 1 << 27 };
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(EXTENDED_FEATURES, &eax, &ebx, &ecx, &edx) && (edx & HAS_RDTSCP);
}

static inline int processor_address_bits(void)
{
    return 47;
}

#elif defined(__aarch64__)

#define PROCESSOR_NAME "aarch64"
#define PROCESSOR_CLOCK_SOURCE "arch_sys_counter"

static inline bool processor_has_counter(void)
{
    return true;
}

/* Kernels are built for 36 to 48, and put the main thread's stack at the top. */
static inline int processor_address_bits(void)
{
    extern void *__libc_stack_end;
    return 64 - __builtin_clzl((uintptr_t)__libc_stack_end);
}

#endif

#endif
