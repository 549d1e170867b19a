/* shared_pool SEED fixed|mixed sized|unsized|either: 8 threads share a pool, and each releases memory before it records
 * the free, as PIX's documentation does. Prints the true totals: allocations, their bytes, unfreed ones, their bytes.
 */
#include <heapwire.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREAD_COUNT = 8, ROUNDS = 200, HELD_COUNT = 16, UNIT_BYTES = 16, UNIT_COUNT = 1024, POOL_ID = 1 };

struct block {
    size_t first_unit, unit_count;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t start;
static char used[UNIT_COUNT];
static uint64_t allocation_count, allocated_bytes, live_count, live_bytes;
static bool is_mixed, is_sized, is_either;

/* First fit, so that what was just released is soon used again. */
static struct block take(size_t unit_count)
{
    static const char vacant[8];
    pthread_mutex_lock(&lock);
    char *found = memmem(used, sizeof used, vacant, unit_count);
    if (!found) abort();
    memset(found, 1, unit_count);
    allocation_count++, live_count++;
    allocated_bytes += unit_count * UNIT_BYTES, live_bytes += unit_count * UNIT_BYTES;
    pthread_mutex_unlock(&lock);
    return (struct block){(size_t)(found - used), unit_count};
}

static void release(struct block block)
{
    pthread_mutex_lock(&lock);
    memset(used + block.first_unit, 0, block.unit_count);
    live_count--, live_bytes -= block.unit_count * UNIT_BYTES;
    pthread_mutex_unlock(&lock);
}

/* So any thread may free a block, its maker too. */
static struct block swap(struct block block, size_t slot)
{
    static struct block held[HELD_COUNT];
    pthread_mutex_lock(&lock);
    struct block old = held[slot];
    held[slot] = block;
    pthread_mutex_unlock(&lock);
    return old;
}

static void *work(void *seed)
{
    pthread_barrier_wait(&start);
    for (int round = 0; round < ROUNDS; round++) {
        struct block block = take(is_mixed ? 1 + (size_t)rand_r(seed) % 8 : 4);
        heapwire_alloc(POOL_ID, (void *)(block.first_unit * UNIT_BYTES), block.unit_count * UNIT_BYTES, 0);
        block = swap(block, (size_t)rand_r(seed) % HELD_COUNT);
        if (block.unit_count) {
            release(block);
            if (rand_r(seed) % 8 == 0) sched_yield(); /* Loses the race on purpose, however few cores there are. */
            heapwire_free(POOL_ID, (void *)(block.first_unit * UNIT_BYTES),
                          is_sized || (is_either && rand_r(seed) % 2) ? block.unit_count * UNIT_BYTES : 0, 0);
        }
    }
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 4) return 2;
    is_mixed = strcmp(argv[2], "mixed") == 0;
    is_sized = strcmp(argv[3], "sized") == 0;
    is_either = strcmp(argv[3], "either") == 0;
    pthread_t threads[THREAD_COUNT];
    unsigned seeds[THREAD_COUNT];
    pthread_barrier_init(&start, NULL, THREAD_COUNT);
    for (unsigned i = 0; i < THREAD_COUNT; i++) {
        seeds[i] = (unsigned)strtoul(argv[1], NULL, 10) * THREAD_COUNT + i;
        if (pthread_create(&threads[i], NULL, work, &seeds[i]) != 0) abort();
    }
    for (int i = 0; i < THREAD_COUNT; i++) pthread_join(threads[i], NULL);
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", allocation_count, allocated_bytes, live_count,
           live_bytes);
    return 0;
}
