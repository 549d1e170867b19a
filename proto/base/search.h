/* search.h: the binary search. It needs no library, so the agent uses it too. */
#ifndef HEAPWIRE_PROTO_BASE_SEARCH_H
#define HEAPWIRE_PROTO_BASE_SEARCH_H

#include <stddef.h>

/* Sets the size_t `at` to the first index below `count` for which `is_before` is false, or to `count` if there is none.
 * `is_before` is an expression of `at` that is true up to some index and false from there on:
 *
 *     SEARCH(at, block_count, blocks[at].last_ns < time_ns);
 *
 * The number of steps depends on `count` alone, so compilers make a loop with no branch to mispredict. */
#define SEARCH(at, count, is_before)                                                                                   \
    do {                                                                                                               \
        size_t search_passed = 0;                                                                                      \
        for (size_t search_left = (size_t)(count) + 1; search_left > 1; search_left -= search_left / 2) {              \
            (at) = search_passed + search_left / 2 - 1;                                                                \
            if (is_before) search_passed += search_left / 2;                                                           \
        }                                                                                                              \
        (at) = search_passed;                                                                                          \
    } while (0)

#endif
