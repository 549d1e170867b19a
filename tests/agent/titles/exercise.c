/* Works the agent hard through the C API. In a build with sanitizers, it links the agent that is compiled with them.
 *
 * Its arguments are for heapwire_start(). For each line on stdin it plays a round, in a forked child if the line is
 * "fork", and prints how many blocks its signal handler made. */
#include <heapwire.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "tests/agent/titles/title.h"

enum { THREADS = 4, BLOCKS = 4000, STACK_BITS = 10, MARKS = 60, HANDLER_POOL = 100 };

static atomic_uint handler_count;

/* The sender learns from the kernel that a thread has ended, which ThreadSanitizer cannot see as an ordering. */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
    return "race:drain_reap_threads\n";
}

static void on_timer(int number)
{
    (void)number;
    uintptr_t address = 1 + atomic_fetch_add(&handler_count, 1);
    heapwire_push_tag("handler");
    heapwire_alloc(HANDLER_POOL, (void *)address, 1, 0);
    heapwire_pop_tag();
}

/* Each value of `path` gives a stack of its own. Three blocks in four are freed. */
KEEP_FRAME static void descend(uint16_t pool, uintptr_t block, unsigned path)
{
    if (path == 1) {
        void *address = (void *)(block * 64 + block % 3);
        heapwire_alloc(pool, address, 10 + pool, block % 2 ? UINT64_MAX : 0);
        if (block % 4) heapwire_free(pool, address, 0, 0);
    } else if (path % 2) {
        descend(pool, block, path / 2);
        __asm__ volatile("# odd");
    } else {
        descend(pool, block, path / 2);
        __asm__ volatile("# even");
    }
}

static void *work(void *number)
{
    uint16_t pool = (uint16_t)(uintptr_t)number;
    char tag[32];
    heapwire_push_tag("level");
    for (uintptr_t block = 0; block < BLOCKS; block++) {
        snprintf(tag, sizeof tag, "asset%u", (unsigned)block % 500);
        heapwire_push_tag(tag);
        descend(pool, block, 1 << STACK_BITS | block % (1 << STACK_BITS));
        heapwire_pop_tag();
    }
    heapwire_alloc_failed(pool, 1000 + pool);
    heapwire_pop_tag();
    return NULL;
}

static void play_round(void)
{
    static char name[5000];
    handler_count = 0;
    heapwire_frame();
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);

    pthread_t threads[THREADS - 1];
    for (uintptr_t i = 1; i < THREADS; i++) threads[i - 1] = start_thread(work, (void *)i);
    work(NULL);
    /* A mark's name fills whole slots or parts of them, and the last name is over the limit. */
    for (size_t length = 1; length <= MARKS; length++) {
        memset(name, 0, sizeof name);
        heapwire_mark(memset(name, 'm', length < MARKS ? length : sizeof name - 1));
    }
    for (size_t i = 0; i < THREADS - 1; i++) pthread_join(threads[i], NULL);

    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    printf("%u\n", handler_count);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer, .sa_flags = SA_RESTART}, NULL);
    heapwire_name_allocator(HANDLER_POOL, "handler");
    REQUIRE(argc == 1 || heapwire_start((const char *const *)argv + 1) == 0);
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        pid_t child = strcmp(line, "fork\n") == 0 ? fork() : -1;
        int status;
        if (child <= 0) play_round();
        if (child == 0) break;
        REQUIRE(child < 0 || (waitpid(child, &status, 0) == child && status == 0));
    }
    return 0;
}
