/* The promises of stack.h that a comparison with libgcc can't show. Each test has a process of its own. */
#include "agent/stack/stack.h"
#include "proto/wire/wire.h"
#include "tests/agent/stack/generated.h"
#include "tests/agent/stack/pages.h"
#include "tests/suite.h"

#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

enum { MAX_DEPTH = 256, PAGE_BYTES = 4096, OFTEN = 100 };

static _Thread_local struct stack_cache *cache;
static _Thread_local uint32_t captured;

KEEP static void capture(void)
{
    captured = stack_capture(cache, PLATFORM_CALLER());
}

static void set_up(void)
{
    stack_init(MAX_DEPTH);
    cache = stack_cache_create();
}

static size_t depth_of(uint32_t node)
{
    size_t depth = 0;
    for (; node; node = stack_node_at(node).parent) depth++;
    return depth;
}

static struct stack_code code_of(uint32_t node, size_t frames_out)
{
    while (frames_out--) node = stack_node_at(node).parent;
    return stack_code_at(stack_node_at(node).code);
}

/* The marker that a stack ends in, or 0. */
static uint64_t marker_of(uint32_t node)
{
    struct stack_code outermost = code_of(node, depth_of(node) - 1);
    return outermost.module ? 0 : outermost.address;
}

static struct stack_module innermost_module(uint32_t node)
{
    return stack_module_at(code_of(node, 0).module);
}

KEEP static void recurse(int depth)
{
    if (depth > 1)
        recurse(depth - 1);
    else
        capture();
    USE(depth);
}

KEEP static void turn_left(unsigned path, int bits);
KEEP static void turn_right(unsigned path, int bits);

/* Each path, of so many bits, is a stack of its own with a frame per bit. */
__attribute__((always_inline)) static inline void follow(unsigned path, int bits)
{
    static void (*const volatile turns[])(unsigned, int) = {turn_left, turn_right};
    if (bits == 0)
        capture();
    else
        turns[path & 1](path >> 1, bits - 1);
}

static void turn_left(unsigned path, int bits)
{
    follow(path, bits);
    USE(0);
}

static void turn_right(unsigned path, int bits)
{
    follow(path, bits);
    USE(1);
}

START_TEST(stack_is_cut_only_beyond_the_depth_limit)
{
    recurse(1);
    int room = MAX_DEPTH - (int)depth_of(captured) + 1;
    const int depths[] = {room, room + 1, room - 1, 1000, 1000, 999, room};
    for (size_t i = 0; i < sizeof depths / sizeof *depths; i++) {
        recurse(depths[i]);
        ck_assert_uint_eq(marker_of(captured), depths[i] > room ? WIRE_CODE_TOO_DEEP : 0);
        ck_assert_uint_eq(depth_of(captured), depths[i] > room ? MAX_DEPTH + 1 : MAX_DEPTH - room + depths[i]);
    }
}
END_TEST

START_TEST(generated_code_keeps_its_address_under_an_unwalkable_marker)
{
    trampoline *generated = generate_trampoline();
    generated(capture);
    ck_assert_uint_eq(depth_of(captured), 2);
    ck_assert_uint_eq(code_of(captured, 0).module, 0);
    ck_assert_uint_eq(code_of(captured, 0).address, (uintptr_t)generated + GENERATED_CALL_END - 1);
    ck_assert_uint_eq(marker_of(captured), WIRE_CODE_UNWALKABLE);
}
END_TEST

KEEP static void capture_with_frame_pointer(uintptr_t fp)
{
    captured = stack_capture(cache, (uintptr_t)__builtin_return_address(0), (uintptr_t)__builtin_dwarf_cfa(), fp);
}

START_TEST(frame_pointer_that_leads_nowhere_ends_the_stack_without_a_fault)
{
    char *bytes = alloca((size_t)getpid() % 64 + 1);
    USE(bytes);
    capture_with_frame_pointer(PAGE_BYTES);
    ck_assert_uint_eq(depth_of(captured), 2);
    ck_assert_uint_eq(marker_of(captured), WIRE_CODE_UNWALKABLE);
}
END_TEST

START_TEST(executable_shows_with_its_absolute_path)
{
    char path[PATH_MAX];
    ck_assert_ptr_nonnull(realpath("/proc/self/exe", path));
    ck_assert_int_eq(chdir("/"), 0);
    recurse(1);
    ck_assert_str_eq(innermost_module(captured).path, path);
}
END_TEST

static trampoline *load(const char *path, void **plugin)
{
    *plugin = dlopen(path, RTLD_NOW);
    ck_assert_ptr_nonnull(*plugin);
    return (trampoline *)dlsym(*plugin, "plugin_call");
}

START_TEST(library_loaded_by_a_relative_path_has_an_absolute_one_and_its_build_id)
{
    char path[PATH_MAX], folder[] = PLUGIN_A;
    ck_assert_ptr_nonnull(realpath(PLUGIN_A, path));
    ck_assert_int_eq(chdir(dirname(folder)), 0);
    void *plugin;
    trampoline *call = load("./libstack_plugin_a.so", &plugin);
    ck_assert_int_eq(chdir("/"), 0);
    call(capture);

    struct stack_module module = innermost_module(captured);
    struct link_map *map;
    ck_assert_int_eq(dlinfo(plugin, RTLD_DI_LINKMAP, &map), 0);
    ck_assert_str_eq(module.path, path);
    ck_assert_uint_eq(module.load_address, map->l_addr);
    ck_assert_uint_eq(module.build_id_bytes, 4);
    ck_assert_mem_eq(module.build_id, "\x01\x23\x45\x0a", 4);
}
END_TEST

/* In run 1 the next plugin is loaded before the unload is seen to end, as another thread could do. */
START_TEST(plugin_at_the_address_of_an_unloaded_one_is_another_module)
{
    const char *const paths[] = {PLUGIN_A, PLUGIN_B, PLUGIN_A, PLUGIN_B};
    recurse(1); /* So that our own tables do not move into the place that a plugin leaves. */
    void *plugin;
    trampoline *call = load(paths[0], &plugin), *first = call;
    uint32_t last_module = 0;
    for (int i = 0; i < 3; i++) {
        ck_assert(call == first);
        for (int n = 0; n < OFTEN; n++) call(capture);
        ck_assert_uint_gt(code_of(captured, 0).module, last_module);
        last_module = code_of(captured, 0).module;
        ck_assert_uint_eq(innermost_module(captured).build_id[3], 0x0a + i % 2);
        ck_assert_uint_eq(marker_of(captured), 0);

        stack_unload_begin();
        dlclose(plugin);
        if (_i == 0) stack_unload_end();
        call = load(paths[i + 1], &plugin);
        if (_i == 1) stack_unload_end();
    }
}
END_TEST

START_TEST(capture_leaves_errno_alone_even_without_a_free_descriptor)
{
    struct rlimit usual;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);
    errno = EDOM;
    recurse(1);
    int seen = errno;
    setrlimit(RLIMIT_NOFILE, &usual);
    ck_assert_int_eq(seen, EDOM);
    ck_assert_uint_ne(captured, 0);
}
END_TEST

START_TEST(stacks_are_unwalkable_while_memory_is_out_and_whole_after)
{
    enum { BITS = 14 };
    unsigned unwalkable = 0;
    for (int is_out = 1; is_out >= 0; is_out--) {
        pages_calls_left = is_out ? _i : -1;
        for (unsigned path = 0; path < 1 << BITS; path++) {
            follow(path, BITS);
            if (is_out && depth_of(captured) == 1 && marker_of(captured) == WIRE_CODE_UNWALKABLE)
                unwalkable++;
            else if (marker_of(captured) || depth_of(captured) <= BITS)
                ck_abort_msg("path %u has a broken stack", path);
        }
    }
    ck_assert_uint_gt(unwalkable, 0);
}
END_TEST

static ucontext_t fiber, home;

static void run_fiber(void)
{
    for (;;) {
        for (int n = 0; n < OFTEN; n++) recurse(3);
        swapcontext(&fiber, &home);
    }
}

/* A stack of one page with no memory on either side. */
static unsigned char *make_fiber(void (*function)(void))
{
    unsigned char *pages = mmap(NULL, 3 * PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    unsigned char *stack = pages + PAGE_BYTES;
    ck_assert_int_eq(mprotect(stack, PAGE_BYTES, PROT_READ | PROT_WRITE), 0);
    memset(stack, 0xa5, PAGE_BYTES);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = PAGE_BYTES};
    makecontext(&fiber, function, 0);
    return stack;
}

static void *resume_fiber(void *node)
{
    cache = stack_cache_create();
    swapcontext(&home, &fiber);
    *(uint32_t *)node = captured;
    return NULL;
}

START_TEST(fiber_with_one_page_has_the_same_whole_stack_on_any_thread)
{
    unsigned char *stack = make_fiber(run_fiber);
    uint32_t nodes[2];
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        ck_assert_int_eq(pthread_create(&thread, NULL, resume_fiber, &nodes[i]), 0);
        pthread_join(thread, NULL);
    }
    ck_assert_uint_eq(nodes[0], nodes[1]);
    ck_assert_uint_eq(depth_of(nodes[0]), 3 + 2); /* With run_fiber() and the context's start. */
    ck_assert_uint_eq(marker_of(nodes[0]), 0);
    /* The first of these walks met every module, address and node for the first time. */
    size_t untouched_bytes = 0;
    while (stack[untouched_bytes] == 0xa5) untouched_bytes++;
    ck_assert_uint_le(PAGE_BYTES - untouched_bytes, PAGE_BYTES / 2);
}
END_TEST

static uintptr_t inner_sp;

KEEP static void note_and_capture(void)
{
    inner_sp = (uintptr_t)__builtin_dwarf_cfa();
    for (int n = 0; n < OFTEN; n++) recurse(3);
}

static void run_tall_fiber(void)
{
    char spacer[2 * PAGE_BYTES];
    note_and_capture();
    USE(spacer);
}

START_TEST(outer_frames_that_were_unmapped_are_not_read)
{
    char *stack = mmap(NULL, 8 * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    getcontext(&fiber);
    fiber.uc_link = &home;
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = 8 * PAGE_BYTES};
    makecontext(&fiber, run_tall_fiber, 0);
    swapcontext(&home, &fiber);
    uintptr_t tall_sp = inner_sp;
    ck_assert_uint_eq(depth_of(captured), 3 + 3);

    /* A shorter fiber has the same inner frames at the same addresses. makecontext() takes 16 bytes at the top. */
    ck_assert_int_eq(munmap(stack + 7 * PAGE_BYTES, PAGE_BYTES), 0);
    fiber.uc_stack.ss_size = tall_sp + 16 - (uintptr_t)stack;
    makecontext(&fiber, note_and_capture, 0);
    swapcontext(&home, &fiber);
    ck_assert_uint_eq(inner_sp, tall_sp);
    ck_assert_uint_eq(depth_of(captured), 3 + 2);
}
END_TEST

enum { PATH_BITS = 15, PATHS = 1 << PATH_BITS };

static void *follow_all(void *nodes)
{
    cache = stack_cache_create();
    for (unsigned path = 0; path < PATHS; path++) {
        follow(path, PATH_BITS);
        ((uint32_t *)nodes)[path] = captured <= stack_defined().nodes ? captured : 0;
    }
    return NULL;
}

START_TEST(threads_that_race_give_each_stack_one_node)
{
    enum { THREADS = 4 };
    static uint32_t nodes[THREADS][PATHS];
    pthread_t threads[THREADS];
    uint32_t before = stack_defined().nodes;
    for (int i = 0; i < THREADS; i++) ck_assert_int_eq(pthread_create(&threads[i], NULL, follow_all, nodes[i]), 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 1; i < THREADS; i++) ck_assert(memcmp(nodes[0], nodes[i], sizeof nodes[0]) == 0);
    /* A full binary tree, and the frames from the thread's start to its root. */
    size_t trunk = depth_of(nodes[0][0]) - PATH_BITS;
    ck_assert_uint_eq(stack_defined().nodes - before, 2 * PATHS - 2 + trunk);
}
END_TEST

static void *capture_in_thread(void *node)
{
    cache = stack_cache_create();
    recurse(1);
    *(uint32_t *)node = captured;
    return NULL;
}

static int wait_for_capture(struct dl_phdr_info *info, size_t size_bytes, void *node)
{
    (void)info, (void)size_bytes;
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, capture_in_thread, node), 0);
    pthread_join(thread, NULL);
    return 1;
}

START_TEST(capture_does_not_wait_for_a_thread_in_dl_iterate_phdr)
{
    uint32_t node = 0;
    dl_iterate_phdr(wait_for_capture, &node);
    ck_assert_uint_gt(depth_of(node), 2);
    ck_assert_uint_eq(marker_of(node), 0);
}
END_TEST

static atomic_bool should_stop;

static void *add_stacks(void *unused)
{
    cache = stack_cache_create();
    for (unsigned path = 0; !should_stop && path < 100000; path++) follow(path, 20);
    return unused;
}

static void capture_new_stack(void)
{
    recurse(7);
}

START_TEST(child_forked_while_a_thread_adds_stacks_can_add_its_own)
{
    pthread_atfork(NULL, NULL, capture_new_stack); /* Runs before our own handler. */
    pthread_atfork(stack_fork_prepare, stack_fork_parent, stack_fork_child);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, add_stacks, NULL), 0);
    for (int i = 0; i < 30; i++) {
        pid_t child = fork();
        if (child == 0) {
            recurse(9);
            _exit(marker_of(captured) == 0 && depth_of(captured) > 9 ? 0 : 1);
        }
        int status = -1;
        waitpid(child, &status, 0);
        ck_assert_int_eq(status, 0);
    }
    should_stop = true;
    pthread_join(thread, NULL);
}
END_TEST

static struct stack_cache *handler_cache;
static volatile sig_atomic_t handled;

static void capture_in_handler(int number)
{
    (void)number;
    if (stack_capture(handler_cache, PLATFORM_CALLER())) handled++;
}

START_TEST(handler_that_interrupts_a_capture_can_capture_with_another_cache)
{
    handler_cache = stack_cache_create();
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = capture_in_handler}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    unsigned broken = 0;
    for (unsigned path = 0; handled < 200; path++) {
        follow(path, 18);
        broken += marker_of(captured) != 0;
    }
    signal(SIGALRM, SIG_IGN);
    ck_assert_uint_eq(broken, 0);
}
END_TEST

Suite *test_suite(void)
{
    TCase *tests = tcase_create("stack");
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_set_timeout(tests, 30);
    tcase_add_test(tests, stack_is_cut_only_beyond_the_depth_limit);
    tcase_add_test(tests, generated_code_keeps_its_address_under_an_unwalkable_marker);
    tcase_add_test(tests, frame_pointer_that_leads_nowhere_ends_the_stack_without_a_fault);
    tcase_add_test(tests, executable_shows_with_its_absolute_path);
    tcase_add_test(tests, library_loaded_by_a_relative_path_has_an_absolute_one_and_its_build_id);
    tcase_add_loop_test(tests, plugin_at_the_address_of_an_unloaded_one_is_another_module, 0, 2);
    tcase_add_test(tests, capture_leaves_errno_alone_even_without_a_free_descriptor);
    tcase_add_loop_test(tests, stacks_are_unwalkable_while_memory_is_out_and_whole_after, 0, 10);
    tcase_add_test(tests, fiber_with_one_page_has_the_same_whole_stack_on_any_thread);
    tcase_add_test(tests, outer_frames_that_were_unmapped_are_not_read);
    tcase_add_test(tests, threads_that_race_give_each_stack_one_node);
    tcase_add_test(tests, capture_does_not_wait_for_a_thread_in_dl_iterate_phdr);
    tcase_add_test(tests, child_forked_while_a_thread_adds_stacks_can_add_its_own);
    tcase_add_test(tests, handler_that_interrupts_a_capture_can_capture_with_another_cache);
    Suite *suite = suite_create("stack");
    suite_add_tcase(suite, tests);
    return suite;
}
