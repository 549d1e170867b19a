/* unread_filter.h: keeps the agent idle under a seccomp filter that came after the launcher and that no agent has read,
 * as that of a static wrapper. filter_count.h says how it knows. */
#ifndef HEAPWIRE_AGENT_LINUX_CONFINE_UNREAD_FILTER_H
#define HEAPWIRE_AGENT_LINUX_CONFINE_UNREAD_FILTER_H

#include <stdbool.h>

/* The priority of the constructor that looks for such a filter. The one before it is the first that is not the
 * compiler's. */
#define UNREAD_FILTER_CONSTRUCTOR 102

/* Call it before any other system call. The first time, it looks with only calls that the loader has made too. If there
 * is such a filter, it forbids the agent's calls, and says so if this process was to record. */
bool unread_filter_is_present(void);

/* Tells the program that will get this environment of the filters which this agent has read. They must not bar it. It
 * works after vfork(), since what it writes holds for the parent too. */
void unread_filter_vouch(char *const *environment);

#endif
