/* program.h: finds a program as a shell would, and tells from its file whether it can load the agent.
 * The launchers use it too. It uses no allocator, so it works after vfork(), and makes its system calls directly, as
 * the C library's wrappers may be hooked or be cancellation points. */
#ifndef HEAPWIRE_AGENT_LINUX_LAUNCH_PROGRAM_H
#define HEAPWIRE_AGENT_LINUX_LAUNCH_PROGRAM_H

#include <limits.h>
#include <stdbool.h>

enum program_kind {
    PROGRAM_UNKNOWN, /* It is missing, cannot be read, or has a format that is not known here. */
    PROGRAM_LOADS_AGENT,
    /* These take no notice of LD_PRELOAD. */
    PROGRAM_STATIC,
    PROGRAM_PRIVILEGED,
    PROGRAM_WINDOWS,
    /* These would complain of the agent, or not start. */
    PROGRAM_I386, /* Only beside an agent for x86-64. */
    PROGRAM_FOREIGN,
    PROGRAM_MUSL,
    PROGRAM_OTHER_LIBC,
    PROGRAM_OLD_GLIBC,
};

struct program {
    enum program_kind kind;
    bool is_script;      /* `kind` is then its interpreter's. */
    bool is_bare_script; /* Text with no "#!" line, which execve() refuses and /bin/sh is given instead. */
};

bool program_may_access(const char *path, int mode); /* As access(). */

/* Both return zero, or the errno that says why it cannot be run. */
int program_check_runnable(const char *path);
int program_search(const char *name, char path[PATH_MAX]); /* In PATH. */

struct program program_examine(const char *path);

/* Why its heap is not recorded and what to do, in two parts that follow its name. `rest` is NULL if nothing is known to
 * be in the way. */
struct program_obstacle {
    const char *start, *rest;
};
struct program_obstacle program_obstacle(struct program program);

#endif
