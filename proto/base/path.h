/* path.h: paths from a title, which may be of another OS than the collector's. */
#ifndef HEAPWIRE_PROTO_BASE_PATH_H
#define HEAPWIRE_PROTO_BASE_PATH_H

#include <stdbool.h>
#include <string.h>

/* Whether it has a drive or a backslash and does not start as Unix paths do, or is just the name of a Windows module.
 */
static inline bool path_is_windows(const char *path)
{
    if (path[0] == '/' || !path[0]) return false;
    const char *ending = strchr(path, '/') ? NULL : strrchr(path, '.');
    return path[1] == ':' || strchr(path, '\\') ||
           (ending && (strcasecmp(ending, ".exe") == 0 || strcasecmp(ending, ".dll") == 0));
}

/* The part after the last separator. A backslash is one only in a path that does not start as Unix paths do. */
static inline const char *path_file_name(const char *path)
{
    const char *name = path;
    for (const char *at = path; *at; at++)
        if (*at == '/' || (*at == '\\' && path[0] != '/')) name = at + 1;
    return name;
}

#endif
