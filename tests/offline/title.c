/* offline_title STEP...: does the steps in order, and exits with 7. The tests know what each allocates. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "heapwire.h"

#define NOINLINE __attribute__((noipa))
#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "not so: %s\n", #condition), abort()))

enum { THREADS = 3, ROUNDS = 1000, POOL = 7, PAGE = 4096, SLOTS = 4096 };

static void *volatile kept[THREADS][ROUNDS], *volatile sink;
static char pool[1 << 20];
static char **rest;

static NOINLINE void *keep(void)
{
    return malloc(7001);
}

static NOINLINE void lose(void)
{
    sink = calloc(1, 7101);
    sink = NULL;
}

static void *work_in_thread(void *list)
{
    heapwire_push_tag("level/worker");
    for (int i = 0; i < ROUNDS; i++) {
        free(realloc(malloc(7002), 7003));
        ((void **)list)[i] = keep();
    }
    heapwire_pop_tag();
    return NULL;
}

static void work(void)
{
    pthread_t threads[THREADS];
    heapwire_name_allocator(POOL, "Particles");
    heapwire_mark("begin");
    for (int i = 0; i < THREADS; i++) REQUIRE(!pthread_create(&threads[i], NULL, work_in_thread, (void *)kept[i]));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (size_t i = 0; i < 10; i++) {
        heapwire_frame();
        lose();
        heapwire_alloc(POOL, pool + 100 * i, 100, i);
    }
    heapwire_free(POOL, pool, 250, 0);
    char *pages = mmap(NULL, (size_t)8 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(pages, (size_t)3 << 16);
    heapwire_mark("end");
    heapwire_snapshot();
}

static size_t draw(uint64_t *state, size_t limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*state >> 33) % limit;
}

static void flood(void)
{
    uint64_t state = 1;
    for (int i = 0; i < 300000; i++) free(malloc(8000 + draw(&state, 1000)));
}

/* Each thread has its own pool and its own pages, and all share the heap's blocks. */
static void *shuffle_in_thread(void *number)
{
    static _Atomic(void *) blocks[SLOTS];
    uint64_t state = (uintptr_t)number;
    uint16_t allocator = (uint16_t)state;
    char *own = malloc(1 << 16), *pages = mmap(NULL, (size_t)64 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    size_t moving_bytes = PAGE;
    void *moving = mmap(NULL, moving_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 20000; i++) {
        void *old = atomic_exchange(&blocks[draw(&state, SLOTS)], malloc(draw(&state, 300)));
        free(draw(&state, 4) ? old : realloc(old, 1 + draw(&state, 600)));
        char *slot = own + 64 * draw(&state, 1000), *place = pages + PAGE * draw(&state, 60);
        size_t size_bytes = PAGE * (1 + draw(&state, 4)), choice = draw(&state, 400);
        if (choice < 200) {
            heapwire_free(allocator, slot, 64, 0);
            heapwire_alloc(allocator, slot, 1 + draw(&state, 64), 0);
        } else if (choice < 390) {
            heapwire_free(allocator, slot + choice % 2 * 8, choice % 2 * 16, 0);
        } else if (choice < 393) {
            REQUIRE(mmap(place, size_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == place);
        } else if (choice < 396) {
            REQUIRE(mprotect(place, size_bytes, PROT_READ | PROT_WRITE) == 0);
        } else if (choice < 399) {
            moving = mremap(moving, moving_bytes, 8 * size_bytes, MREMAP_MAYMOVE);
            moving_bytes = 8 * size_bytes;
        } else if (i < 10000) {
            heapwire_free_all(allocator);
        }
        if (i % 7000 == 6999) heapwire_snapshot();
    }
    heapwire_alloc(allocator, own + 65000, 0, 0);
    munmap(pages + (size_t)10 * PAGE, (size_t)5 * PAGE);
    return NULL;
}

static void shuffle(void)
{
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        REQUIRE(!pthread_create(&threads[i], NULL, shuffle_in_thread, (void *)(i + 1)));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void *take_slot(void *unused)
{
    heapwire_alloc(POOL, pool, 64, 0);
    return unused;
}

/* The slot is given out again before its free is reported, so it is still live in the end. */
static void free_late(void)
{
    pthread_t thread;
    take_slot(NULL);
    REQUIRE(!pthread_create(&thread, NULL, take_slot, NULL));
    pthread_join(thread, NULL);
    heapwire_free(POOL, pool, 64, 0);
}

static void keep_ten(void)
{
    for (int i = 0; i < 10; i++) sink = keep();
}

static void pause_for_a_line(void)
{
    char byte;
    REQUIRE(write(STDOUT_FILENO, "ok\n", 3) == 3);
    while (read(STDIN_FILENO, &byte, 1) == 1 && byte != '\n') continue;
}

static void close_all(void)
{
    for (int descriptor = 3; descriptor < 1024; descriptor++) close(descriptor);
}

static void leave_folder(void)
{
    REQUIRE(chdir("/") == 0);
}

static void become_next(void)
{
    execv("/proc/self/exe", rest);
}

static void fail_to_exec(void)
{
    execv("/", rest);
}

/* The child does the remaining steps, and then its parent does. */
static void split(void)
{
    if (fork()) wait(NULL);
}

static void start(void)
{
    REQUIRE(heapwire_start((const char *const[]){*++rest, NULL}) == 0);
}

int main(int argc, char **argv)
{
    static const struct step {
        const char *name;
        void (*run)(void);
    } steps[] = {{"work", work},        {"flood", flood},
                 {"shuffle", shuffle},  {"free_late", free_late},
                 {"keep", keep_ten},    {"pause", pause_for_a_line},
                 {"close", close_all},  {"chdir", leave_folder},
                 {"exec", become_next}, {"fail_exec", fail_to_exec},
                 {"fork", split},       {"start", start},
                 {"abort", abort}};
    for (rest = argv + 1; rest < argv + argc; rest++)
        for (const struct step *step = steps; step < steps + sizeof steps / sizeof *steps; step++)
            if (strcmp(step->name, *rest) == 0) step->run();
    return 7;
}
