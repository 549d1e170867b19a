#include "agent/linux/interpose/leak_roots.h"

#include <stdatomic.h>
#include <stddef.h>

enum { MAX_ROOTS = 64 }; /* A thread has one, and a forked child keeps those of its parent's threads. */

static _Atomic(const volatile void *) roots[MAX_ROOTS];

static void replace_first(const volatile void *old, const volatile void *new)
{
    for (size_t i = 0; i < MAX_ROOTS; i++) {
        const volatile void *expected = old;
        if (atomic_compare_exchange_strong(&roots[i], &expected, new)) return;
    }
}

void leak_roots_add(const volatile void *block)
{
    replace_first(NULL, block);
}

void leak_roots_remove(const volatile void *block)
{
    replace_first(block, NULL);
}
