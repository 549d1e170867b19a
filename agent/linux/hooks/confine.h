/* confine.h: makes the calls by which a title restricts itself, so that they end as they do without the agent, and
 * the agent's threads are left with no more than the calling one. */
#ifndef HEAPWIRE_AGENT_LINUX_HOOKS_CONFINE_H
#define HEAPWIRE_AGENT_LINUX_HOOKS_CONFINE_H

#include "agent/linux/os/filters.h"

struct confinement {
    const char *action;                           /* As in sender_thread.h. */
    long (*make)(const struct system_call *call); /* The function that the title meant to call. */
    struct system_call call;
};

/* Each returns what `make` does, and leaves its errno. */
long confine_thread(const struct confinement *step);  /* For what Linux changes on the calling thread alone. */
long confine_set_ids(const struct confinement *step); /* For what the C library passes on to every thread. */
long confine_no_new_privileges(const struct confinement *step);
long confine_namespaces(const struct confinement *step);
long confine_root(const struct confinement *step);
long confine_seccomp(const struct confinement *step);
long confine_counter(const struct confinement *step); /* For making the cycle counter fault. */
long confine_fork(const struct confinement *step);    /* For a fork that a limit on processes may refuse. */

/* Pass the socket on, if the next program could not make one. Call the first after the goodbye. */
void confine_before_exec(void);
void confine_after_failed_exec(void);

#endif
