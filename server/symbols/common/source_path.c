#include "server/symbols/common/source_path.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static void tidy(char *path)
{
    bool absolute = path[0] == '/';
    char *start = path + absolute, *out = start;
    size_t removable_count = 0;
    for (const char *part = start; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        bool up = length == 2 && part[0] == '.' && part[1] == '.';
        bool stay = length == 0 || (length == 1 && part[0] == '.') || (up && absolute && !removable_count);
        if (up && removable_count) {
            while (out > start && *--out != '/') continue;
            removable_count--;
        } else if (!stay) {
            if (out > start) *out++ = '/';
            memmove(out, part, length);
            out += length;
            removable_count += !up;
        }
        part += length;
    }
    *out = '\0';
}

const char *source_path(struct memo *memo, const char *dir, const char *name)
{
    size_t dir_length = dir ? strlen(dir) : 0;
    /* Reproducible builds have a relative dir, and libdw has already put it before the files directly in it. */
    if (name[0] == '/' || (dir_length && strncmp(name, dir, dir_length) == 0 && name[dir_length] == '/'))
        dir_length = 0;
    size_t size_bytes = dir_length + strlen(name) + 2;
    char *path = memo_alloc(memo, size_bytes);
    if (!path) return NULL;
    snprintf(path, size_bytes, "%s%s%s", dir_length ? dir : "", dir_length ? "/" : "", name);
    tidy(path);
    return path;
}
