/* moment.h: a point in the one order of a session's records. */
#ifndef HEAPWIRE_SERVER_STORE_MOMENT_H
#define HEAPWIRE_SERVER_STORE_MOMENT_H

#include <stdbool.h>
#include <stdint.h>

struct moment {
    uint64_t position; /* The records before it. */
    uint64_t next_id;  /* The first allocation after it. */
    uint64_t time_ns;
};

static inline bool moment_is_before(struct moment a, struct moment b)
{
    return a.position != b.position ? a.position < b.position : a.time_ns < b.time_ns;
}

#endif
