#include "proto/os/system.h"

#include <string.h>

const char *system_error_text(int code)
{
    return strerror(-code);
}

bool system_local_time(time_t seconds, struct tm *out)
{
    return localtime_r(&seconds, out);
}

uint64_t system_thread_cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
