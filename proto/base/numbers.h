/* numbers.h: small sums on 64-bit numbers. */
#ifndef HEAPWIRE_PROTO_BASE_NUMBERS_H
#define HEAPWIRE_PROTO_BASE_NUMBERS_H

#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Stops at the largest number instead of wrapping. */
static inline uint64_t add_capped(uint64_t a, uint64_t b)
{
    return a + min_u64(b, UINT64_MAX - a);
}

/* For qsort(). */
static inline int compare_u64(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* Scrambles the bits, one to one. */
static inline uint64_t mix_u64(uint64_t x)
{
    x = (x ^ x >> 32) * 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9U;
    return x ^ x >> 32;
}

#endif
