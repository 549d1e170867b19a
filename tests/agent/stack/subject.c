/* subject.c: makes stacks of every shape for compare.c.   subject SCENE [PLUGIN...] */
#include "tests/agent/stack/generated.h"
#include "tests/agent/stack/machine.h"

#include <alloca.h>
#include <dlfcn.h>
#include <iconv.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#ifndef DESCENTS
#define DESCENTS 6000
#endif

#define KEEP __attribute__((noinline))
#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static _Thread_local uint64_t seed = 1;
static char **plugin_paths;
static void (*volatile release)(void *) = free; /* The compiler would drop a plain free(NULL). */

static unsigned random_below(unsigned limit)
{
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)(seed >> 33) % limit;
}

KEEP static void allocate(void)
{
    void *block = malloc(16);
    USE(block);
    free(block);
    USE(0);
}

static _Thread_local void (*leaf)(void) = allocate;

static void descend(int depth);

KEEP static void plain_frame(int depth)
{
    descend(depth);
    USE(0);
}

KEEP static void twin_frame(int depth)
{
    descend(depth);
    USE(1);
}

/* Few sizes, left unwritten: different stacks then meet at one stack pointer, over stale return addresses. */
KEEP static void alloca_frame(int depth)
{
    char *bytes = alloca(16 + 16 * random_below(4));
    USE(bytes);
    descend(depth);
    USE(bytes);
}

KEEP static void aligned_frame(int depth)
{
    _Alignas(64) char bytes[64];
    descend(depth);
    USE(bytes);
}

KEEP static void aligned_alloca_frame(int depth)
{
    _Alignas(64) char aligned[64];
    char *bytes = alloca(16 + 16 * random_below(4));
    USE(bytes);
    descend(depth);
    USE(aligned);
}

/* Saves the frame pointer's register and leaves an ordinary value in it. */
KEEP static void busy_frame(int depth)
{
#ifdef HAS_FRAME_POINTERS
    descend(depth);
#else
    FILL_FRAME_POINTER(seed);
    descend(depth);
#endif
    USE(0);
}

KEEP static void descend(int depth)
{
    static void (*const frames[])(int) = {plain_frame,   twin_frame,           alloca_frame,
                                          aligned_frame, aligned_alloca_frame, busy_frame};
    if (depth == 0) {
        /* Now and then often enough for the cache of whole stacks. */
        for (unsigned n = random_below(16) ? 1 : 20; n > 0; n--) leaf();
        return;
    }
    for (unsigned n = random_below(4) ? 1 : 2; n > 0; n--) frames[random_below(6)](depth - 1);
}

static int order_by_descending(const void *left, const void *right)
{
    descend(2);
    return *(const int *)left - *(const int *)right;
}

KEEP static void recurse(int depth)
{
    if (depth > 0) recurse(depth - 1);
    allocate();
    USE(0);
}

KEEP static void large_frame(void)
{
    char bytes[1 << 20];
    allocate();
    USE(bytes);
}

/* Too large for a cached rule on aarch64. */
KEEP static void huge_frame(void)
{
    char bytes[5 << 20];
    allocate();
    USE(bytes);
}

KEEP static void save_base(int depth)
{
    __asm__ volatile("" : : : OTHER_BASE);
    descend(depth);
    USE(0);
}

static uintptr_t floor_address;

/* These two end at one stack pointer wherever they begin, and leave unwritten what an earlier, deeper caller put there.
 * So only a frame pointer or a saved CFA tells that stack from this one. */
KEEP static void reach_floor(void (*inner)(int))
{
    char *bytes = alloca((uintptr_t)__builtin_frame_address(0) - floor_address);
    USE(bytes);
    if (inner)
        inner(0);
    else
        release(NULL);
    USE(bytes);
}

KEEP static void reach_floor_aligned(void (*inner)(int))
{
    _Alignas(256) char aligned[256];
    char *bytes = alloca((uintptr_t)aligned - floor_address);
    USE(bytes);
    inner(0);
    USE(aligned);
}

KEEP static void call_from_height(size_t drop_bytes, int site, void (*outer)(void (*)(int)), void (*inner)(int))
{
    char *bytes = alloca(drop_bytes);
    USE(bytes);
    if (site) {
        outer(inner);
        __asm__ volatile("nop");
    } else {
        outer(inner);
        USE(bytes);
    }
}

/* Like aligned_alloca_frame(), but always of one size. */
KEEP static void steady_aligned_frame(int depth)
{
    _Alignas(64) char aligned[64];
    char *bytes = alloca((size_t)depth + 16);
    USE(bytes);
    descend(depth);
    USE(aligned);
}

KEEP static void lookalikes(void)
{
    static void (*const inners[])(int) = {NULL, busy_frame, steady_aligned_frame, plain_frame};
    floor_address = (uintptr_t)__builtin_frame_address(0) - 4096;
    for (int kind = 0; kind < 4; kind++)
        for (int height = 0; height < 16; height++)
            for (int n = 0; n < 20; n++)
                call_from_height(1024 - 64 * height, height % 2, kind == 3 ? reach_floor_aligned : reach_floor,
                                 inners[kind]);
}

static void shapes(void)
{
    lookalikes();
    for (int i = 0; i < DESCENTS; i++) descend(i % 7);
    int items[] = {3, 1, 4, 1, 5, 9, 2, 6};
    qsort(items, sizeof items / sizeof *items, sizeof *items, order_by_descending);
    recurse(1000);
    large_frame();
    huge_frame();
    frame_on_other_base(save_base, 3);
    trampoline *generated = generate_trampoline();
    for (int i = 0; i < 40; i++) generated(allocate);
}

static void on_signal(int number)
{
    (void)number;
    release(NULL);
}

static void on_signal_descend(int number)
{
    (void)number;
    descend(2);
    raise(SIGUSR2);
}

static void call_library(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now); /* Through the PLT, the lazy binder and the vdso. */
    USE(strtol("12", NULL, 10));
}

static volatile sig_atomic_t trap_count;

static void on_trap(int number)
{
    on_signal(number);
    trap_count++;
}

static void signals(void)
{
    static char other_stack[1 << 17];
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    for (int flags = 0; flags <= SA_ONSTACK; flags += SA_ONSTACK) {
        sigaction(SIGTRAP, &(struct sigaction){.sa_handler = on_trap, .sa_flags = flags}, NULL);
        sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal, .sa_flags = flags}, NULL);
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal_descend, .sa_flags = flags}, NULL);
        leaf = allocate;
        for (int i = 0; i < 50; i++) raise(SIGUSR1);
        leaf = call_library;
        toggle_stepping();
        call_library();
        trap_count = 0;
        for (int i = 0; i < 4 || trap_count < 300; i++) {
            plain_frame(0);
            alloca_frame(0);
            aligned_frame(0);
            aligned_alloca_frame(0);
        }
        toggle_stepping();
    }
}

enum { FIBER_STACK_BYTES = 1 << 16, FIBERS = 8, THREADS = 4 };

static struct fiber {
    ucontext_t context, home;
    pthread_mutex_t running;
} fibers[FIBERS];

static void run_fiber(int index)
{
    for (;;) {
        descend(3);
        swapcontext(&fibers[index].context, &fibers[index].home);
    }
}

static void *schedule(void *argument)
{
    seed = (uintptr_t)argument;
    for (int i = 0; i < 500; i++) {
        struct fiber *fiber = &fibers[random_below(FIBERS)];
        pthread_mutex_lock(&fiber->running);
        swapcontext(&fiber->home, &fiber->context);
        pthread_mutex_unlock(&fiber->running);
        descend(4);
    }
    return NULL;
}

static void run_threads(void (*meanwhile)(void))
{
    for (int i = 0; i < FIBERS; i++) {
        pthread_mutex_init(&fibers[i].running, NULL);
        getcontext(&fibers[i].context);
        fibers[i].context.uc_stack = (stack_t){.ss_sp = malloc(FIBER_STACK_BYTES), .ss_size = FIBER_STACK_BYTES};
        makecontext(&fibers[i].context, (void (*)(void))run_fiber, 1, i);
    }
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, schedule, (void *)i)) abort();
    meanwhile();
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static trampoline *load_plugin(const char *path, void **plugin)
{
    *plugin = dlopen(path, RTLD_NOW);
    trampoline *call = *plugin ? (trampoline *)dlsym(*plugin, "plugin_call") : NULL;
    if (!call) abort();
    return call;
}

static void swap_plugins(void)
{
    trampoline *last = NULL;
    int reuses = 0;
    for (int i = 0; i < 40; i++) {
        void *plugin;
        trampoline *call = load_plugin(plugin_paths[i % 2], &plugin);
        reuses += call == last;
        last = call;
        for (int n = 0; n < 40; n++) call(allocate);
        dlclose(plugin);
    }
    if (reuses == 0) {
        fputs("no plugin was loaded at the address of the one before\n", stderr);
        exit(1);
    }
    /* The C library loads and unloads these converters itself. */
    static const char *const encodings[] = {"ISO-8859-2", "KOI8-R", "UTF-16", "CP1252", "UTF-7", "CP437"};
    for (int i = 0; i < 24; i++) {
        iconv_t converter = iconv_open(encodings[i % 6], "UTF-8");
        if (converter != (iconv_t)-1) iconv_close(converter);
    }
}

int main(int argc, char **argv)
{
    plugin_paths = argv + 2;
    if (argc == 2 && strcmp(argv[1], "shapes") == 0)
        shapes();
    else if (argc == 2 && strcmp(argv[1], "signals") == 0)
        signals();
    else if (argc == 3 && strcmp(argv[1], "plugin") == 0)
        load_plugin(argv[2], &(void *){NULL})(allocate);
    else if (argc == 4 && strcmp(argv[1], "threads") == 0)
        run_threads(swap_plugins);
    else
        return 2;
    return 0;
}
