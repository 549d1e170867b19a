/* platform_inline.h: the part of platform.h that lies on the recording path. Include platform.h instead. */
#ifndef HEAPWIRE_AGENT_WINDOWS_PLATFORM_INLINE_H
#define HEAPWIRE_AGENT_WINDOWS_PLATFORM_INLINE_H

#include <intrin.h>

#if !defined(_M_X64) && !defined(__x86_64__)
#error "heapwire's agent has no port to this processor"
#endif

#define PLATFORM_HIDDEN

#ifdef _MSC_VER
#define PLATFORM_INLINE static __forceinline
#define PLATFORM_NOINLINE __declspec(noinline)
#define PLATFORM_COLD __declspec(noinline)
#define PLATFORM_LIKELY(condition) (condition)
#else
#define PLATFORM_INLINE static inline __attribute__((always_inline))
#define PLATFORM_NOINLINE __attribute__((noinline))
#define PLATFORM_COLD __attribute__((cold, noinline))
#define PLATFORM_LIKELY(condition) __builtin_expect(!!(condition), 1)
#endif

/* A HeapAlloc or HeapReAlloc under way, which may fail by an exception instead of returning. */
struct heap_call {
    void *heap; /* NULL if there is none. */
    size_t size_bytes;
    struct caller caller;
};

struct windows_local {
    struct platform_local core;
    struct c_runtime *in_runtime; /* Whose malloc or the like is running under a hook, or NULL. */
    struct lane *resizing;        /* The lane that a HeapReAlloc under way has open, or NULL. */
    bool in_page_call;            /* VirtualAlloc or the like is running under a hook. */
    bool is_substitute;           /* A thread of the title's that does the sender's work for now. */
    bool holds_threads;           /* It has stopped the others: see snapshot/stop.h. */
    struct heap_call heap_call;
};

/* For a thread that has no thread-local storage: one of the loader's workers, or any in its last moments. */
PLATFORM_COLD struct windows_local *windows_bare_local(void);

/* For detour/system.h. A linker gives the jump through an import the name of the function that it leads to. */
struct platform_code;
bool windows_is_import_stub(const struct platform_code *module, uintptr_t address);
bool windows_is_unseen_block(uint64_t block); /* See hooks/unpaired.h. */
void windows_deliver_failure(void);           /* See sender/failures.h. */

#if defined(_MSC_VER) || defined(__clang__)

extern __declspec(thread) struct windows_local windows_each_thread;
#define WINDOWS_DEFINE_LOCAL __declspec(thread) struct windows_local windows_each_thread

PLATFORM_INLINE struct windows_local *windows_local(void)
{
    enum { STORAGE_POINTER_OFFSET = 0x58 };
    return PLATFORM_LIKELY(__readgsqword(STORAGE_POINTER_OFFSET)) ? &windows_each_thread : windows_bare_local();
}

#else

/* GCC only emulates thread-local variables here, with malloc. This is what other compilers emit, but for their
 * @secrel32: GNU ld has the loader relocate that offset as if it were an address. */
#define WINDOWS_DEFINE_LOCAL __attribute__((section(".tls$"), used)) struct windows_local windows_each_thread

PLATFORM_INLINE struct windows_local *windows_local(void)
{
    struct windows_local *local;
    uint64_t index;
    __asm__("movq %%gs:0x58, %0\n\t"
            "testq %0, %0\n\t"
            "jz 1f\n\t"
            "movl _tls_index(%%rip), %k1\n\t"
            "movq (%0,%1,8), %0\n\t"
            "leaq windows_each_thread(%%rip), %1\n\t"
            "addq %1, %0\n\t"
            "leaq _tls_start(%%rip), %1\n\t"
            "subq %1, %0\n"
            "1:"
            : "=r"(local), "=r"(index)
            :
            : "cc");
    return PLATFORM_LIKELY(local) ? local : windows_bare_local();
}

#endif

PLATFORM_INLINE struct platform_local *platform_local(void)
{
    return &windows_local()->core;
}

/* A bare rdtsc can run ahead of the load that got this thread its block from another one. */
PLATFORM_INLINE uint64_t platform_counter(void)
{
    unsigned processor;
    atomic_signal_fence(memory_order_seq_cst);
    uint64_t ticks = __rdtscp(&processor);
    atomic_signal_fence(memory_order_seq_cst);
    return ticks;
}

PLATFORM_INLINE uint64_t platform_counter_unordered(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    uint64_t ticks = __rdtsc();
    atomic_signal_fence(memory_order_seq_cst);
    return ticks;
}

PLATFORM_INLINE void platform_counter_fence(void)
{
    _mm_lfence();
}

PLATFORM_INLINE void platform_prefetch(uintptr_t address)
{
    _mm_prefetch((const char *)address, _MM_HINT_T0);
}

/* PLATFORM_CALLER: MSVC cannot tell where a function has saved its caller's frame pointer. So these are the registers
 * of the function that uses it, whose frame the walk then steps over and hides. */
#ifdef _MSC_VER

PLATFORM_INLINE void platform_prefetch_for_write(uintptr_t address)
{
    _m_prefetchw((void *)address);
}

uintptr_t windows_callers_pc(void);
uintptr_t windows_callers_sp(void);
extern const unsigned char windows_read_rbp_code[];
#define WINDOWS_READ_RBP() ((uintptr_t(*)(void))(uintptr_t)windows_read_rbp_code)()
#define PLATFORM_CALLER() windows_callers_pc(), windows_callers_sp(), WINDOWS_READ_RBP()

#else

PLATFORM_INLINE void platform_prefetch_for_write(uintptr_t address)
{
    __asm__("prefetchw (%0)" : : "r"(address));
}

#define WINDOWS_READ(instruction)                                                                                      \
    __extension__({                                                                                                    \
        uintptr_t value_;                                                                                              \
        __asm__ volatile(instruction ", %0" : "=r"(value_));                                                           \
        value_;                                                                                                        \
    })
#define PLATFORM_CALLER() WINDOWS_READ("leaq 0(%%rip)"), WINDOWS_READ("movq %%rsp"), WINDOWS_READ("movq %%rbp")

#endif

#endif
