/* needs.h: which of the agent's jobs the title's seccomp filters leave possible.
 * Other calls of the agent's may fail. */
#ifndef HEAPWIRE_AGENT_LINUX_CONFINE_NEEDS_H
#define HEAPWIRE_AGENT_LINUX_CONFINE_NEEDS_H

#include "agent/linux/os/filters.h"

enum job {
    JOB_RECORD = 1,         /* Recording, and sending on a connection that is open. */
    JOB_SIGNALS = 2,        /* Catching the signals that end the process. */
    JOB_THREAD = 4,         /* Starting a thread of the agent's. */
    JOB_SET_IDS = 8,        /* What the C library does to pass setuid() and the like on to that thread. */
    JOB_SHARED_SOCKET = 16, /* Keeping the socket among the title's descriptors. */
    JOB_MOVE = JOB_THREAD | JOB_SHARED_SOCKET,
    JOB_START = 32,  /* All else that an agent does which knows nothing of the filters, as in the next program. */
    JOB_SURVEY = 64, /* Finding out what is mapped and resident, for a snapshot. */
    JOB_TRACE = 128, /* Stopping the title's threads for it. */

    /* These follow from JOB_RECORD and JOB_START, by where the agent records to. */
    JOB_SOCKET = 256,
    JOB_FILE = 512,
    JOB_FILE_START = 1024,
};

#define NEEDS_TRACER_FLAGS (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_UNTRACED) /* For clone(). */

/* The name of a system call that keeps the agent from one of these jobs, or NULL. `further` is as in filters.h. */
const char *needs_forbidden_call(const struct filter *further, unsigned jobs);

/* Whether they would kill or cripple the agent of a program that the title starts. */
bool needs_bar_agent(void);

#endif
