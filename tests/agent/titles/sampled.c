/* The scenes of test_agent_sampling.py. */
#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "tests/agent/titles/title.h"

enum { MAX_BLOCKS = 1 << 21, FIRST_BYTES = 7001 };

static void *blocks[MAX_BLOCKS];

static void print_blocks(long count)
{
    for (long i = 0; i < count; i++) printf("%ju\n", (uintmax_t)(uintptr_t)blocks[i]);
}

/* COUNT SIZE...: allocates the sizes in turn, and prints the addresses. */
static void cycle(char **arguments)
{
    long count = atol(arguments[0]);
    char **size = arguments + 1;
    for (long i = 0; i < count; i++, size = size[1] ? size + 1 : arguments + 1) {
        size_t size_bytes = (size_t)atol(*size);
        feclearexcept(FE_ALL_EXCEPT);
        errno = EDOM;
        blocks[i] = malloc(size_bytes);
        REQUIRE(!fetestexcept(FE_ALL_EXCEPT) && errno == (blocks[i] ? EDOM : ENOMEM));
    }
    print_blocks(count);
}

static void *allocate_once(void *place)
{
    return *(void **)place = malloc(FIRST_BYTES);
}

static void short_threads(char **arguments)
{
    long count = atol(arguments[0]);
    for (long i = 0; i < count; i++) pthread_join(start_thread(allocate_once, &blocks[i]), NULL);
    print_blocks(count);
}

static void *allocate_each_size(void *unused)
{
    for (size_t i = 0; i < 200; i++) {
        free(blocks[i]);
        blocks[i] = malloc(FIRST_BYTES + i);
    }
    return unused;
}

/* The parent, a thread and two children. Each frees what the one before has left. */
static void relatives(char **unused)
{
    allocate_each_size(unused);
    pthread_join(start_thread(allocate_each_size, NULL), NULL);
    for (int i = 0, status; i < 2; i++) {
        if (fork() == 0) exit(allocate_each_size(NULL) != NULL);
        REQUIRE(wait(&status) > 0 && status == 0);
    }
}

enum { SHARED_PLACES = 16, PASSED_BYTES = 201, RESIZED_BYTES = 333, HANDLERS_BYTES = 207 };
static _Atomic(void *) shared[SHARED_PLACES];
static atomic_long made_count, handled_count;

static void pass_on(size_t size_bytes)
{
    long number = made_count++;
    void *block = malloc(size_bytes);
    free(atomic_exchange(&shared[number % SHARED_PLACES], number % 3 ? block : realloc(block, RESIZED_BYTES)));
}

static void *pass_many(void *unused)
{
    for (int i = 0; i < 20000; i++) pass_on(PASSED_BYTES);
    return unused;
}

static void free_shared(void)
{
    for (size_t i = 0; i < SHARED_PLACES; i++) free(shared[i]);
    printf("%ld %ld\n", (long)made_count, (long)handled_count);
}

/* Threads free each other's blocks, and none is left. */
static void passing(char **unused)
{
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++) threads[i] = start_thread(pass_many, unused);
    for (size_t i = 0; i < COUNT_OF(threads); i++) pthread_join(threads[i], NULL);
    free_shared();
}

static void on_alarm(int number)
{
    (void)number;
    handled_count++;
    pass_on(HANDLERS_BYTES);
}

/* The same between a thread and its signal handler. */
static void interrupted(char **unused)
{
    (void)unused;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 30}, {0, 30}}, NULL);
    for (long i = 0; handled_count < 1000; i++)
        if (i < 100000) pass_on(PASSED_BYTES);
    signal(SIGALRM, SIG_IGN);
    free_shared();
}

/* The same with a signal after each instruction. */
static void stepped(char **unused)
{
    (void)unused;
    sigaction(SIGTRAP, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    for (int i = 0; i < 100; i++) pass_on(PASSED_BYTES); /* So that the loader has bound each function. */
#ifdef __x86_64__
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | 0x100);
    for (int i = 0; i < 12; i++) pass_on(PASSED_BYTES);
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() & ~0x100ULL);
#endif
    free_shared();
}

/* COUNT [limited]: holds that many blocks, and frees them when it has read a line. */
static void hold(char **arguments)
{
    long count = atol(arguments[0]);
    free(keep(malloc(PASSED_BYTES)));
    if (arguments[1]) REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){1, 1}) == 0);
    for (long i = 0; i < count; i++) REQUIRE(blocks[i] = malloc(43));
    REQUIRE(write(STDOUT_FILENO, "held\n", 5) == 5 && read(STDIN_FILENO, &(char){0}, 1) >= 0);
    for (long i = 0; i < count; i++) free(blocks[i]);
}

/* Unloads plugins as the C library does its own, past the agent's hook. Prints how often they shared an address. */
static void swap_unseen(char **plugins)
{
    int (*close_unseen)(void *) = (int (*)(void *))dlsym(dlopen("libc.so.6", RTLD_NOW), "dlclose");
    void *last = NULL;
    int same_count = 0;
    for (int i = 0; i < 200; i++) {
        void *handle = dlopen(plugins[i % 2], RTLD_NOW), *work = dlsym(handle, "work");
        for (int j = 0; j < 100; j++) ((void (*)(char **))work)(NULL);
        close_unseen(handle);
        same_count += work == last;
        last = work;
    }
    printf("%d\n", same_count);
}

static void snapshot(char **unused)
{
    (void)unused;
    ((void (*)(void))dlsym(RTLD_DEFAULT, "heapwire_snapshot"))();
}

PLAY_SCENES(SCENE(cycle), SCENE(short_threads), SCENE(relatives), SCENE(passing), SCENE(interrupted), SCENE(stepped),
            SCENE(hold), SCENE(swap_unseen), SCENE(snapshot))
