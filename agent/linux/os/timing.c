#include "agent/linux/os/timing.h"

#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <time.h>

#include "agent/base/clock.h"
#include "agent/linux/os/filters.h"
#include "agent/linux/os/proc.h"
#include "agent/linux/os/processor.h"

static uint64_t clock_shift_ns;

uint64_t platform_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec + clock_shift_ns;
}

void timing_keep_steady(uint64_t before_ns)
{
    uint64_t jump_ns = platform_now_ns() - before_ns;
    if (jump_ns > NS_PER_S) clock_shift_ns -= jump_ns;
}

/* The kernel tests the counter across cores at boot, keeps watching it, and leaves it if it fails. */
bool platform_counter_is_sound(void)
{
    static bool was_sound;
    char source[32];
    if (!proc_read_file("/sys/devices/system/clocksource/clocksource0/current_clocksource", source, sizeof source))
        return was_sound;
    if (strcmp(source, PROCESSOR_CLOCK_SOURCE "\n") != 0) return false;
    was_sound = was_sound || processor_has_counter();
    return was_sound;
}

void platform_wait(atomic_uint *word, unsigned expected, uint64_t timeout_ns)
{
    struct timespec timeout = {(time_t)(timeout_ns / NS_PER_S), (long)(timeout_ns % NS_PER_S)};
    QUIET_SYSCALL(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, &timeout);
}

void platform_wake(atomic_uint *word)
{
    QUIET_SYSCALL(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}
