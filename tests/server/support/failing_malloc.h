/* failing_malloc.h: stands before the process's malloc, to fail an allocation on a countdown and to count leaks.
 *
 * It sees what heapwire allocates, and what SQLite, zstd, protobuf-c and libuv allocate for it, on any thread. It
 * leaves the C library's own allocations alone, since that keeps some for good. It works with and without a sanitizer.
 */
#ifndef HEAPWIRE_TESTS_SERVER_SUPPORT_FAILING_MALLOC_H
#define HEAPWIRE_TESTS_SERVER_SUPPORT_FAILING_MALLOC_H

#include <stdbool.h>
#include <stddef.h>

enum { CALLER_SQLITE = 1, CALLER_OTHER = 2 };

struct malloc_plan {
    unsigned callers;  /* Whose allocations are counted. */
    size_t failing;    /* Which of those fails, from 1, or 0 for none. */
    bool is_sustained; /* Every allocation after it fails too. */
};

struct malloc_counts {
    size_t sqlite_count, other_count, failed_count;
};

void failing_malloc_start(struct malloc_plan plan);
struct malloc_counts failing_malloc_stop(void);

/* While it is true, the calling thread's allocations are the test's own, and neither fail nor count. */
void failing_malloc_spare(bool is_spared);

/* How many of the blocks that were allocated between a start and a stop have not been freed. It then forgets them. */
size_t failing_malloc_take_leaks(void);

#endif
