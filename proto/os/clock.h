/* clock.h: the workstation's clock for time limits and waits. */
#ifndef HEAPWIRE_PROTO_OS_CLOCK_H
#define HEAPWIRE_PROTO_OS_CLOCK_H

#include <stdint.h>
#include <time.h>

/* Monotonic. */
static inline uint64_t clock_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

#endif
