/* compare.c: a preloaded library that walks the stack of every malloc, calloc, realloc and free both with
 * stack_capture() and with libgcc. It ends the program at the first difference, and otherwise prints what it compared.
 * free(NULL) is compared too, which lets a signal handler ask for a comparison anywhere. */
#include "agent/linux/stack/modules.h"
#include "agent/stack/stack.h"
#include "proto/wire/wire.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#define EXPORT __attribute__((visibility("default")))
#define PER_THREAD _Thread_local __attribute__((tls_model("initial-exec")))

enum { MAX_DEPTH = 256 };

void *__libc_malloc(size_t size_bytes);
void *__libc_calloc(size_t count, size_t size_bytes);
void *__libc_realloc(void *block, size_t size_bytes);
void __libc_free(void *block);
extern const char __ehdr_start[] __attribute__((visibility("hidden"))), __etext[] __attribute__((visibility("hidden")));

/* Code addresses, innermost first, and then the marker if there is one. */
struct trace {
    uintptr_t addresses[MAX_DEPTH + 1];
    size_t count;
};

struct reference {
    struct trace trace;
    uintptr_t first_pc;
    size_t depth;
    bool is_finished, has_signal_frame, has_hidden_frame;
};

static bool is_ready;
static uintptr_t fiber_start;
static atomic_ulong compared, interrupted, hidden, cut, unwalkable;
static PER_THREAD struct stack_cache *cache;
static PER_THREAD bool is_busy;

static void append(struct trace *trace, uintptr_t address)
{
    trace->addresses[trace->count++] = address;
}

static _Unwind_Reason_Code add_reference_frame(struct _Unwind_Context *context, void *argument)
{
    struct reference *reference = argument;
    int is_exact = 0;
    uintptr_t pc = _Unwind_GetIPInfo(context, &is_exact);
    if (reference->depth == 0 && pc != reference->first_pc) return _URC_NO_REASON;
    if (pc && reference->depth++ == MAX_DEPTH)
        append(&reference->trace, WIRE_CODE_TOO_DEEP);
    else if (pc >= (uintptr_t)__ehdr_start && pc < (uintptr_t)__etext)
        reference->has_hidden_frame = true;
    else if (pc)
        append(&reference->trace, is_exact || pc == fiber_start ? pc : pc - 1);
    reference->has_signal_frame |= is_exact;
    /* libgcc gives the caller of the true outermost frame as 0. */
    reference->is_finished = !pc || pc == fiber_start || reference->depth > MAX_DEPTH;
    return reference->is_finished ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static void walk_with_libgcc(struct reference *reference)
{
    _Unwind_Backtrace(add_reference_frame, reference);
    if (reference->is_finished) return;
    Dl_info last;
    bool is_loader = dladdr((void *)reference->trace.addresses[reference->trace.count - 1], &last) &&
                     (uintptr_t)last.dli_fbase == getauxval(AT_BASE);
    if (!is_loader) append(&reference->trace, WIRE_CODE_UNWALKABLE);
}

static void read_stack(uint32_t number, struct trace *trace)
{
    for (trace->count = 0; number && trace->count <= MAX_DEPTH; number = stack_node_at(number).parent) {
        struct stack_code code = stack_code_at(stack_node_at(number).code);
        append(trace, code.address + (code.module ? stack_module_at(code.module).load_address : 0));
    }
}

static void print_trace(const char *title, const struct trace *trace)
{
    fprintf(stderr, "%s:\n", title);
    for (size_t i = 0; i < trace->count; i++) {
        Dl_info info = {.dli_fname = ""};
        dladdr((void *)trace->addresses[i], &info);
        fprintf(stderr, "  %s+%#lx\n", info.dli_fname, trace->addresses[i] - (uintptr_t)info.dli_fbase);
    }
}

__attribute__((noinline)) static void compare(uintptr_t pc, uintptr_t sp, uintptr_t fp)
{
    if (!is_ready || is_busy) return;
    is_busy = true;
    if (!cache) cache = stack_cache_create();
    struct trace ours;
    read_stack(stack_capture(cache, pc, sp, fp), &ours);
    struct reference reference = {.first_pc = pc};
    walk_with_libgcc(&reference);

    bool is_same = ours.count == reference.trace.count && ours.count > 0;
    for (size_t i = 0; is_same && i < ours.count; i++) is_same = ours.addresses[i] == reference.trace.addresses[i];
    if (!is_same) {
        fprintf(stderr, "the walks differ after %lu stacks\n", compared);
        print_trace("stack_capture", &ours);
        print_trace("libgcc", &reference.trace);
        _exit(1);
    }
    compared++;
    interrupted += reference.has_signal_frame;
    hidden += reference.has_hidden_frame;
    cut += ours.addresses[ours.count - 1] == WIRE_CODE_TOO_DEEP;
    unwalkable += ours.addresses[ours.count - 1] == WIRE_CODE_UNWALKABLE;
    is_busy = false;
}

EXPORT void *malloc(size_t size_bytes)
{
    compare(PLATFORM_CALLER());
    return __libc_malloc(size_bytes);
}

EXPORT void *calloc(size_t count, size_t size_bytes)
{
    compare(PLATFORM_CALLER());
    return __libc_calloc(count, size_bytes);
}

EXPORT void *realloc(void *block, size_t size_bytes)
{
    compare(PLATFORM_CALLER());
    return __libc_realloc(block, size_bytes);
}

EXPORT void free(void *block)
{
    compare(PLATFORM_CALLER());
    __libc_free(block);
}

/* Puts a hidden frame in the middle of stacks. dlclose() has no hook, so unloads must be noticed without one. */
EXPORT void qsort(void *items, size_t count, size_t item_bytes, int (*order)(const void *, const void *))
{
    ((__typeof__(qsort) *)dlsym(RTLD_NEXT, "qsort"))(items, count, item_bytes, order);
    __asm__ volatile("" ::: "memory");
}

static void note_context_start(void)
{
    fiber_start = (uintptr_t)__builtin_return_address(0);
}

__attribute__((constructor)) static void start(void)
{
    static char stack[16384];
    static ucontext_t here, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &here;
    makecontext(&fiber, note_context_start, 0);
    swapcontext(&here, &fiber);

    stack_init(MAX_DEPTH);
    modules_hide((uintptr_t)__ehdr_start, (uintptr_t)__etext);
    pthread_atfork(stack_fork_prepare, stack_fork_parent, stack_fork_child);
    is_ready = true;
}

__attribute__((destructor)) static void report(void)
{
    fprintf(stderr, "compared=%lu interrupted=%lu hidden=%lu cut=%lu unwalkable=%lu\n", compared, interrupted, hidden,
            cut, unwalkable);
}
