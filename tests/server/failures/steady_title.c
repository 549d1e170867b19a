/* A title whose every call follows from arithmetic, for tools/soak and the tests beside this file.
 *
 * usage: steady_title STEPS STEPS_PER_SECOND      (0: without end, and at full speed)
 *
 * It starts on the first byte of stdin, and exits when stdin closes. Each of its two threads has a custom allocator, 1
 * or 2. Step n takes a block of 16 * (1 + n % 8) bytes from that allocator, with n as its user data, and one from the
 * heap. Every block but each hundredth is freed 64 steps later, or when the steps are over. Then the title prints the
 * totals that it counted, as one line of JSON. */
#include <heapwire.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { LANES = 2, LIFETIME_STEPS = 64, LEAK_EVERY = 100, STRIDE_BYTES = 256, PAUSES_PER_SECOND = 100 };

struct lane {
    pthread_t thread;
    uint16_t allocator;
    void *blocks[LIFETIME_STEPS];
    uint64_t allocation_count, allocated_bytes, unfreed_count, unfreed_bytes;
};

static uint64_t step_count, steps_per_second;
static atomic_bool stopping;

static size_t size_of(uint64_t step)
{
    return 16 * (1 + step % 8);
}

static const void *offset_of(uint64_t step)
{
    return (const void *)(uintptr_t)(step * STRIDE_BYTES);
}

static void take_block(struct lane *lane, uint64_t step)
{
    heapwire_alloc(lane->allocator, offset_of(step), size_of(step), step);
    lane->blocks[step % LIFETIME_STEPS] = malloc(size_of(step));
    lane->allocation_count++;
    lane->allocated_bytes += size_of(step);
    lane->unfreed_count++;
    lane->unfreed_bytes += size_of(step);
}

static void give_block(struct lane *lane, uint64_t step)
{
    if (step % LEAK_EVERY == 0) return;
    free(lane->blocks[step % LIFETIME_STEPS]);
    heapwire_free(lane->allocator, offset_of(step), size_of(step), step);
    lane->unfreed_count--;
    lane->unfreed_bytes -= size_of(step);
}

static void *run_lane(void *argument)
{
    struct lane *lane = argument;
    uint64_t step = 0, steps_per_pause = (steps_per_second + PAUSES_PER_SECOND - 1) / PAUSES_PER_SECOND;
    for (; step_count ? step < step_count : !stopping; step++) {
        if (step >= LIFETIME_STEPS) give_block(lane, step - LIFETIME_STEPS);
        take_block(lane, step);
        /* The title paces itself, as a game does. */
        if (steps_per_pause && step % steps_per_pause == 0)
            nanosleep(&(struct timespec){.tv_nsec = 1000000000 / PAUSES_PER_SECOND}, NULL);
    }
    for (uint64_t old = step > LIFETIME_STEPS ? step - LIFETIME_STEPS : 0; old < step; old++) give_block(lane, old);
    return NULL;
}

static void await_end_of_input(void)
{
    while (getchar() != EOF) continue;
}

int main(int argc, char **argv)
{
    static struct lane lanes[LANES];
    if (argc != 3) return 2;
    step_count = strtoull(argv[1], NULL, 10);
    steps_per_second = strtoull(argv[2], NULL, 10);
    getchar();
    for (int i = 0; i < LANES; i++) {
        lanes[i].allocator = (uint16_t)(i + 1);
        if (pthread_create(&lanes[i].thread, NULL, run_lane, &lanes[i]) != 0) return 1;
    }
    if (!step_count) await_end_of_input();
    stopping = true;
    for (int i = 0; i < LANES; i++) {
        const struct lane *lane = &lanes[i];
        pthread_join(lane->thread, NULL);
        printf("%s\"custom:%d\": {\"allocation_count\": %" PRIu64 ", \"allocated_bytes\": %" PRIu64
               ", \"unfreed_count\": %" PRIu64 ", \"unfreed_bytes\": %" PRIu64 "}",
               i ? ", " : "{", lane->allocator, lane->allocation_count, lane->allocated_bytes, lane->unfreed_count,
               lane->unfreed_bytes);
    }
    puts("}");
    fflush(stdout);
    await_end_of_input();
    return 0;
}
