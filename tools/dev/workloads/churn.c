/* An allocation-heavy frame loop with known totals: the common subject for benchmarks.
 *
 *   cc -O2 -g -pthread churn.c -o churn
 *   ./churn [ALLOCATIONS [THREADS [EXTRA_FRAMES]]]          (defaults: 5000000 1 0)
 *
 * Each frame walks a call tree with 4,096 leaves, 15 frames below the thread's entry, and allocates
 * in bursts at the leaves. 70% of the blocks die at once, 25% within the next 256 such blocks, 5%
 * within about 65,536, and one in 10,000 never. The last line printed holds the exact totals for
 * stacks that pass through churn_allocate, and the loop's own wall time.
 */
#include <inttypes.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define KEEP_FRAME __attribute__((noipa))

enum { SHORT_SLOTS = 256, LONG_SLOTS = 65536, LEVELS = 6, MAX_THREADS = 256 };

typedef struct {
    uint64_t random, quota, count, bytes, leaked_count, leaked_bytes, short_next;
    void *short_lived[SHORT_SLOTS], *long_lived[LONG_SLOTS];
} worker;

typedef void system_fn(worker *w, int level);

static uint64_t next_random(worker *w)
{
    w->random ^= w->random << 13;
    w->random ^= w->random >> 7;
    w->random ^= w->random << 17;
    return w->random;
}

static void replace(void **slot, void *block)
{
    if (*slot) free(*slot);
    *slot = block;
}

KEEP_FRAME static void churn_allocate(worker *w)
{
    uint64_t r = next_random(w);
    size_t size = (r & 63) ? 16 + 8 * ((r >> 8) % 30) : 256 + (r >> 8) % 8192;
    unsigned fate = (r >> 32) % 10000;
    char *block = malloc(size);
    if (!block) abort();
    *(volatile char *)block = 1;
    w->count++;
    w->bytes += size;
    if (fate == 0) {
        w->leaked_count++;
        w->leaked_bytes += size;
    } else if (fate < 7000) {
        free(block);
    } else if (fate < 9500) {
        replace(&w->short_lived[w->short_next++ % SHORT_SLOTS], block);
    } else {
        replace(&w->long_lived[(r >> 48) % LONG_SLOTS], block);
    }
}

static system_fn update;

#define SYSTEM(name)                                                                                                   \
    KEEP_FRAME static void name(worker *w, int level)                                                                  \
    {                                                                                                                  \
        update(w, level + 1);                                                                                          \
        __asm__ volatile("" ::: "memory"); /* no tail call */                                                          \
    }
SYSTEM(physics)
SYSTEM(audio)
SYSTEM(render)
SYSTEM(script)

KEEP_FRAME static void update(worker *w, int level)
{
    static system_fn *const systems[] = {physics, audio, render, script};
    if (level == LEVELS) {
        for (uint64_t n = next_random(w) % 8; n > 0 && w->count < w->quota; n--) churn_allocate(w);
        return;
    }
#pragma GCC unroll 1
    for (int i = 0; i < 4; i++) systems[i](w, level);
    __asm__ volatile("" ::: "memory");
}

static int extra_frames;

KEEP_FRAME static void descend(worker *w, int frames)
{
    if (frames > 1)
        descend(w, frames - 1);
    else
        update(w, 0);
    __asm__ volatile("" ::: "memory");
}

KEEP_FRAME static void *frame_loop(void *argument)
{
    worker *w = argument;
    while (extra_frames && w->count < w->quota) descend(w, extra_frames);
    while (w->count < w->quota) update(w, 0);
    for (int i = 0; i < SHORT_SLOTS; i++) replace(&w->short_lived[i], NULL);
    for (int i = 0; i < LONG_SLOTS; i++) replace(&w->long_lived[i], NULL);
    return NULL;
}

static double seconds(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

int main(int argc, char **argv)
{
    static worker workers[MAX_THREADS];
    pthread_t threads[MAX_THREADS];
    uint64_t total = argc > 1 ? strtoull(argv[1], NULL, 10) : 5000000;
    int thread_count = argc > 2 ? atoi(argv[2]) : 1;
    extra_frames = argc > 3 ? atoi(argv[3]) : 0;
    if (thread_count < 1 || thread_count > MAX_THREADS) {
        fprintf(stderr, "churn: THREADS must be 1 to %d\n", MAX_THREADS);
        return 2;
    }

    double start = seconds();
    for (int i = 0; i < thread_count; i++) {
        workers[i].random = 0x9e3779b97f4a7c15u * (i + 1);
        workers[i].quota = total / thread_count;
        if (pthread_create(&threads[i], NULL, frame_loop, &workers[i])) abort();
    }
    uint64_t count = 0, bytes = 0, leaked_count = 0, leaked_bytes = 0;
    for (int i = 0; i < thread_count; i++) {
        pthread_join(threads[i], NULL);
        count += workers[i].count;
        bytes += workers[i].bytes;
        leaked_count += workers[i].leaked_count;
        leaked_bytes += workers[i].leaked_bytes;
    }
    printf("{\"allocation_count\":%" PRIu64 ",\"allocated_bytes\":%" PRIu64 ",\"unfreed_count\":%" PRIu64
           ",\"unfreed_bytes\":%" PRIu64 ",\"seconds\":%.4f}\n",
           count, bytes, leaked_count, leaked_bytes, seconds() - start);
    return 0;
}
