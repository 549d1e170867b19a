// Built with each sanitizer by test_agent_sanitizers.py.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/agent/titles/title.h"

static void *blocks[8];

KEEP_FRAME static void *allocate_on_thread(void *)
{
    churn(7910, 1000);
    blocks[0] = malloc(7901);
    return nullptr;
}

KEEP_FRAME static void clean(char **)
{
    pthread_join(start_thread(allocate_on_thread, nullptr), nullptr);
    blocks[1] = new char[7902];
    blocks[2] = realloc(calloc(1, 7911), 7903);
    delete[] static_cast<char *>(keep(new char[7912]));
    free(keep(strdup("text")));
    blocks[3] = mmap(nullptr, 79 << 12, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0); // The sender ends and starts again.
    puts("ok");
}

static void forks(char **)
{
    int status = 0;
    if (fork() == 0) return clean(nullptr);
    REQUIRE(wait(&status) > 0 && status == 0);
}

static void aligned(char **)
{
    REQUIRE(posix_memalign(&blocks[0], 64, 7904) == 0);
}

static void overflow(char **)
{
    char *block = static_cast<char *>(keep(malloc(7905)));
    block[7905] = 1;
}

static void use_after_delete(char **)
{
    char *block = new char[7905], *copy = static_cast<char *>(keep(block));
    delete[] block;
    *copy = 1;
}

static void *lose_a_block(void *)
{
    keep(malloc(7905));
    return nullptr;
}

static void leak(char **)
{
    pthread_join(start_thread(lose_a_block, nullptr), nullptr);
}

static int has_written;

// A relaxed flag fixes the order of the two writes, and does not synchronize them.
static void *write_first(void *block)
{
    *static_cast<long *>(block) = 1;
    __atomic_store_n(&has_written, 1, __ATOMIC_RELAXED);
    for (;;) pause();
}

static void race(char **)
{
    long *block = static_cast<long *>(blocks[0] = malloc(7905));
    pthread_detach(start_thread(write_first, block));
    while (!__atomic_load_n(&has_written, __ATOMIC_RELAXED)) sched_yield();
    *block = 2;
}

#ifdef OWN_OPTIONS
extern "C" const char *__asan_default_options()
{
    return "exitcode=9";
}
#endif

PLAY_SCENES(SCENE(clean), SCENE(forks), SCENE(aligned), SCENE(overflow), SCENE(use_after_delete), SCENE(leak),
            SCENE(race))
