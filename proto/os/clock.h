/* clock.h: the workstation's clock for time limits and waits. */
#ifndef HEAPWIRE_PROTO_OS_CLOCK_H
#define HEAPWIRE_PROTO_OS_CLOCK_H

#include <stdint.h>
#include <uv.h>

/* Monotonic. */
static inline uint64_t clock_now_ms(void)
{
    return uv_hrtime() / 1000000;
}

#endif
