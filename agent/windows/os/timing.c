/* platform.h's clocks. */
#include "agent/base/clock.h"
#include "agent/windows/os/nt.h"

uint64_t platform_now_ns(void)
{
    LARGE_INTEGER count, frequency;
    QueryPerformanceFrequency(&frequency);
    QueryPerformanceCounter(&count);
    uint64_t ticks = (uint64_t)count.QuadPart, per_second = (uint64_t)frequency.QuadPart;
    return ticks / per_second * NS_PER_S + ticks % per_second * NS_PER_S / per_second;
}

static bool processor_has(unsigned leaf, int edx_bit)
{
    enum { EAX, EBX, ECX, EDX };
    int registers[4];
    __cpuid(registers, (int)(leaf & 0x80000000U));
    if ((unsigned)registers[EAX] < leaf) return false;
    __cpuid(registers, (int)leaf);
    return registers[EDX] >> edx_bit & 1;
}

/* Windows does not say what its own clock is built on. It keeps invariant counters in step across cores, and the sender
 * notices one that is not. */
bool platform_counter_is_sound(void)
{
    enum { RDTSCP_BIT = 27, INVARIANT_BIT = 8 };
    static bool is_sound;
    return is_sound = is_sound || (processor_has(0x80000001U, RDTSCP_BIT) && processor_has(0x80000007U, INVARIANT_BIT));
}
