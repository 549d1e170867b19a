/* executable.h: finds a program as a shell would, and tells whether the agent can be preloaded into it. */
#ifndef HEAPWIRE_TOOLS_CLI_LAUNCH_EXECUTABLE_H
#define HEAPWIRE_TOOLS_CLI_LAUNCH_EXECUTABLE_H

#include <limits.h>
#include <stdbool.h>

#include "proto/error.h"

/* A shell's exit statuses. */
enum { EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 };

struct executable {
    char path[PATH_MAX];
    bool bare_script;     /* Text with no "#!" line, which a shell would run itself. */
    const char *obstacle; /* Why the agent will not load and what to do, to follow the program's name. Or NULL. */
    int failure_status;   /* After a failure. */
};

int executable_find(const char *name, struct executable *out, struct heapwire_error *err);

#endif
