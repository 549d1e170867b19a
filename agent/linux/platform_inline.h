/* platform_inline.h: the part of platform.h that lies on the recording path. Include platform.h instead. */
#ifndef HEAPWIRE_AGENT_LINUX_PLATFORM_INLINE_H
#define HEAPWIRE_AGENT_LINUX_PLATFORM_INLINE_H

#define PLATFORM_INLINE static inline __attribute__((always_inline))
#define PLATFORM_NOINLINE __attribute__((noinline))
#define PLATFORM_COLD __attribute__((cold, noinline))
#define PLATFORM_HIDDEN __attribute__((visibility("hidden")))
#define PLATFORM_LIKELY(condition) __builtin_expect(!!(condition), 1)

#define PLATFORM_CALLER()                                                                                              \
    (uintptr_t) __builtin_return_address(0), (uintptr_t)__builtin_dwarf_cfa(), *(uintptr_t *)__builtin_frame_address(0)

/* Any other model may call malloc on a thread's first access. */
#define LINUX_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

extern LINUX_THREAD_LOCAL struct platform_local linux_local;

PLATFORM_INLINE struct platform_local *platform_local(void)
{
    return &linux_local;
}

/* A patched calloc() has served the agent. The C library links such a block into lists of the title's, as that of its
 * exit handlers, so a snapshot must know of it. */
void linux_note_own_block(uintptr_t block, size_t size_bytes);

PLATFORM_INLINE void platform_prefetch(uintptr_t address)
{
    __builtin_prefetch((const void *)address);
}

#if defined(__x86_64__)

/* A bare rdtsc can run ahead of the load that got this thread its block from another one. */
PLATFORM_INLINE uint64_t platform_counter(void)
{
    uint32_t low, high;
    __asm__ volatile("rdtscp" : "=a"(low), "=d"(high) : : "rcx", "memory");
    return (uint64_t)high << 32 | low;
}

PLATFORM_INLINE uint64_t platform_counter_unordered(void)
{
    uint32_t low, high;
    __asm__ volatile("rdtsc" : "=a"(low), "=d"(high) : : "memory");
    return (uint64_t)high << 32 | low;
}

PLATFORM_INLINE void platform_counter_fence(void)
{
    __asm__ volatile("lfence" ::: "memory");
}

PLATFORM_INLINE void platform_prefetch_for_write(uintptr_t address)
{
    __asm__("prefetchw (%0)" : : "r"(address));
}

#elif defined(__aarch64__)

/* The isb waits for every branch before it, and a hook branches on the block that it got. So the read follows the load
 * that got this thread its block from another one. */
PLATFORM_INLINE uint64_t platform_counter(void)
{
    uint64_t ticks;
    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks) : : "memory");
    return ticks;
}

/* Loads pass each other here, so a thread cannot tell that it may do without the isb. */
PLATFORM_INLINE uint64_t platform_counter_unordered(void)
{
    return platform_counter();
}

PLATFORM_INLINE void platform_counter_fence(void)
{
    __asm__ volatile("isb" ::: "memory");
}

PLATFORM_INLINE void platform_prefetch_for_write(uintptr_t address)
{
    __builtin_prefetch((const void *)address, 1);
}

#else
#error "heapwire's agent has no port to this processor"
#endif

#endif
