/* leak_on_request.c: a title that a test paces. For each line on stdin it leaks 100 blocks of 1,000 bytes, and
 * answers with a line. */
#include <stdio.h>
#include <stdlib.h>

enum { BLOCK_COUNT = 100, BLOCK_BYTES = 1000 };

static void *volatile newest_block;

__attribute__((noinline)) static void leak_blocks(void)
{
    for (int i = 0; i < BLOCK_COUNT; i++) newest_block = malloc(BLOCK_BYTES);
}

int main(void)
{
    char line[64];
    while (fgets(line, sizeof line, stdin)) {
        leak_blocks();
        puts("leaked");
        fflush(stdout);
    }
    return 0;
}
