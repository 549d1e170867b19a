#include "proto/os/linux/account.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { USUAL_OVERFLOW_ID = 65534, LINE_BYTES = 64 };

static unsigned long read_overflow_id(const char *path)
{
    char line[LINE_BYTES];
    FILE *file = fopen(path, "re");
    if (!file) return USUAL_OVERFLOW_ID;
    unsigned long id = fgets(line, sizeof line, file) ? strtoul(line, NULL, 10) : USUAL_OVERFLOW_ID;
    fclose(file);
    return id;
}

/* A line is a range's first id inside, its first outside, and its length. No two ranges overlap. */
static bool maps_every_id(const char *path)
{
    FILE *file = fopen(path, "re");
    /* A kernel without user namespaces has no such file. */
    if (!file) return errno == ENOENT && access("/proc/self/status", F_OK) == 0;
    uint64_t count = 0;
    for (char line[LINE_BYTES]; fgets(line, sizeof line, file);) {
        char *rest = line;
        uint64_t length = 0;
        for (int column = 0; column < 3; column++) length = strtoull(rest, &rest, 10);
        count += length;
    }
    fclose(file);
    return count == UINT32_MAX;
}

/* A file that cannot be read may hide another overflow id than the usual one, but only if root has changed it. */
static bool is_ambiguous(unsigned id, const char *overflow_path, const char *map_path)
{
    return id == read_overflow_id(overflow_path) && !maps_every_id(map_path);
}

bool account_user_is_ambiguous(uid_t user)
{
    return is_ambiguous(user, "/proc/sys/kernel/overflowuid", "/proc/self/uid_map");
}

bool account_group_is_ambiguous(gid_t group)
{
    return is_ambiguous(group, "/proc/sys/kernel/overflowgid", "/proc/self/gid_map");
}
