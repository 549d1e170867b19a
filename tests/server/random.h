/* random.h: seeded numbers for property tests. */
#ifndef HEAPWIRE_TESTS_SERVER_RANDOM_H
#define HEAPWIRE_TESTS_SERVER_RANDOM_H

#include "proto/base/numbers.h"

static inline uint64_t random_next(uint64_t *state)
{
    return mix_u64(++*state);
}

/* Every length in bits is as likely as any other. */
static inline uint64_t random_any_size(uint64_t *state)
{
    uint64_t value = random_next(state);
    return value >> random_next(state) % 64;
}

#endif
