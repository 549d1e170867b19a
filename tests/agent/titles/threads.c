/* Threads that share addresses, come and go, or are still busy when the title ends. */
#include <sched.h>
#include <stdatomic.h>
#include <sys/prctl.h>

#include "tests/agent/titles/title.h"

enum { SLOTS = 8, ROUNDS = 1500, MAX_THREADS = 64 };

static _Atomic(void *) slots[SLOTS];

static void run_threads(void *(*run)(void *), int count)
{
    pthread_t threads[MAX_THREADS];
    for (int i = 0; i < count; i++) threads[i] = start_thread(run, NULL);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

/* Blocks are too big for the allocator's per-thread cache, so a freed address goes to any thread at once. */
static void *swap_blocks(void *unused)
{
    (void)unused;
    for (int i = 0; i < ROUNDS; i++) {
        void *block = atomic_exchange(&slots[i % SLOTS], malloc(7300));
        free(keep(realloc(block, 7301 + 4000 * (i % 3))));
    }
    return NULL;
}

static void share(char **arguments)
{
    run_threads(swap_blocks, atoi(arguments[0]));
    for (int i = 0; i < SLOTS; i++) free(slots[i]);
}

static void *allocate_once(void *unused)
{
    (void)unused;
    churn(7310, 1);
    return NULL;
}

static long address_space_kib(void)
{
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    REQUIRE(file && fscanf(file, "%ld", &pages) == 1);
    fclose(file);
    return pages * (getpagesize() / 1024);
}

/* Prints how much the address space grew with each thousand threads. */
static void brief(char **unused)
{
    (void)unused;
    for (int thousand = 0; thousand < 10; thousand++) {
        long before_kib = address_space_kib();
        for (int i = 0; i < 1000; i++) run_threads(allocate_once, 1);
        printf("%ld\n", address_space_kib() - before_kib);
    }
}

static void *name_itself(void *by_prctl)
{
    churn(7320, 1);
    REQUIRE(by_prctl ? prctl(PR_SET_NAME, "audio") == 0 : pthread_setname_np(pthread_self(), "render") == 0);
    return NULL;
}

static void named(char **arguments)
{
    pthread_join(start_thread(name_itself, NULL), NULL);
    pthread_join(start_thread(name_itself, arguments), NULL);
}

static void say_exit_handlers_ran(void)
{
    churn(7331, 1);
    printf("exit handlers ran\n");
}

static void *outlive(void *main_thread)
{
    pthread_join(*(pthread_t *)main_thread, NULL);
    churn(7330, 1);
    return NULL;
}

static void main_leaves(char **unused)
{
    (void)unused;
    static pthread_t main_thread;
    main_thread = pthread_self();
    atexit(say_exit_handlers_ran);
    start_thread(outlive, &main_thread);
    pthread_exit(NULL);
}

static atomic_int busy_count;

static void *stay_busy(void *unused)
{
    for (int i = 0;; i++) {
        free(keep(realloc(keep(malloc(7340)), 7341)));
        if (i == 100) busy_count++;
        if (i > 100) sched_yield();
        pthread_testcancel();
    }
    return unused;
}

static void exit_while_busy(char **unused)
{
    (void)unused;
    for (int i = 0; i < 4; i++) start_thread(stay_busy, NULL);
    while (busy_count < 4) sched_yield();
    keep(malloc(7342));
    exit(7);
}

static void cancel(char **unused)
{
    (void)unused;
    pthread_t thread = start_thread(stay_busy, NULL);
    while (busy_count < 1) sched_yield();
    void *result;
    REQUIRE(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

PLAY_SCENES(SCENE(share), SCENE(brief), SCENE(named), SCENE(main_leaves), SCENE(exit_while_busy), SCENE(cancel))
