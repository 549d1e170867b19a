#include "proto/os/system.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *system_error_text(int code)
{
    return strerror(-code);
}

bool system_local_time(time_t seconds, struct tm *out)
{
    return localtime_r(&seconds, out);
}

unsigned system_count_processors(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (unsigned)CPU_COUNT(&allowed) : 1;
}

uint64_t system_thread_cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t system_process_birth(uint64_t process_id)
{
    enum { FIELD_STATE = 3, FIELD_THREADS = 20, FIELD_START = 22 };
    char path[64], line[1024];
    snprintf(path, sizeof path, "/proc/%" PRIu64 "/stat", process_id);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    line[fread(line, 1, sizeof line - 1, file)] = '\0';
    fclose(file);

    /* The name before the state may have any character. A zombie with more threads has lost only its first. */
    const char *field = strrchr(line, ')');
    bool is_zombie = false;
    for (int number = FIELD_STATE; field && (field = strchr(field + 1, ' ')); number++) {
        if (number == FIELD_STATE) is_zombie = field[1] == 'Z' || field[1] == 'X';
        if (number == FIELD_THREADS && is_zombie && strtoull(field, NULL, 10) <= 1) return 0;
        if (number == FIELD_START) return strtoull(field, NULL, 10) + 1;
    }
    return 0;
}
