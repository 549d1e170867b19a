/* Times malloc and free with nothing between them, to show a hook's cost of a few nanoseconds.
 *
 *   pairs [BATCHES]
 *
 * It prints the time per call in the quickest batch, since noise only adds, and whether malloc is a preloaded one. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { BATCH_PAIRS = 100000 };

static double now_ns(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec * 1e9 + (double)t.tv_nsec;
}

static double time_batch_ns(void)
{
    double start_ns = now_ns();
    for (unsigned i = 0; i < BATCH_PAIRS; i++) {
        void *volatile block = malloc(16 + 16 * (i % 8));
        free(block);
    }
    return now_ns() - start_ns;
}

int main(int argc, char **argv)
{
    double best_ns = time_batch_ns();
    for (int left = argc > 1 ? atoi(argv[1]) : 200; left > 1; left--) {
        double batch_ns = time_batch_ns();
        if (batch_ns < best_ns) best_ns = batch_ns;
    }
    printf("{\"call_ns\":%.2f,\"hooked\":%s}\n", best_ns / (2 * BATCH_PAIRS),
           dlsym(RTLD_DEFAULT, "malloc") != dlsym(RTLD_DEFAULT, "__libc_malloc") ? "true" : "false");
    return 0;
}
