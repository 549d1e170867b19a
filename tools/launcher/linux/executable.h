/* executable.h: finds a program as a shell would, and tells whether the agent can be preloaded into it. */
#ifndef HEAPWIRE_TOOLS_LAUNCHER_LINUX_EXECUTABLE_H
#define HEAPWIRE_TOOLS_LAUNCHER_LINUX_EXECUTABLE_H

#include "agent/linux/launch/program.h"
#include "tools/launcher/linux/environment.h"

/* A shell's exit statuses. */
enum { EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 };

struct executable {
    char path[PATH_MAX];
    struct program program;
    int failure_status; /* After a failure. */
};

int executable_find(const char *name, struct executable *out, struct heapwire_error *err);

/* What the user must be told. A wrapper of `only`, which may be NULL, need not load the agent if it can pass it on. */
struct program_obstacle executable_obstacle(const struct executable *e, const char *only,
                                            const struct launch_environment *environment);

#endif
