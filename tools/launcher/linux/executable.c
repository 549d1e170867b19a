#include "tools/launcher/linux/executable.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

int executable_find(const char *name, struct executable *out, struct heapwire_error *err)
{
    *out = (struct executable){0};
    bool is_path = strchr(name, '/') != NULL;
    int cause = is_path ? program_check_runnable(name) : program_search(name, out->path);
    if (!cause) {
        if (is_path) snprintf(out->path, sizeof out->path, "%s", name);
        out->program = program_examine(out->path);
        return 0;
    }
    out->failure_status = cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
    if (is_path || cause != ENOENT)
        return error_set(err, HEAPWIRE_EFAILED, "cannot run %.800s: %s", name, strerror(cause));
    if (program_check_runnable(name) == 0)
        return error_set(err, HEAPWIRE_EFAILED, "cannot run %s: not found in PATH (did you mean ./%s?)", name, name);
    return error_set(err, HEAPWIRE_EFAILED, "cannot run %.800s: not found in PATH", name);
}

struct program_obstacle executable_obstacle(const struct executable *e, const char *only,
                                            const struct launch_environment *environment)
{
    bool is_wrapper = only && *only && strcmp(basename(e->path), only) != 0;
    return is_wrapper && environment->has_agent ? (struct program_obstacle){0} : program_obstacle(e->program);
}
