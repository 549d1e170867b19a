/* filter_count.h: how an agent learns that it is under a seccomp filter that no agent has read.
 *
 * No process can read the filters that it inherits, and trying a call may be fatal, even that of starting a child to
 * try it in. But /proc tells their number. A launcher puts its own number in a variable, as those of a container are
 * taken to be harmless, and an agent adds the ones that it has read and can live with. */
#ifndef HEAPWIRE_AGENT_LINUX_LAUNCH_FILTER_COUNT_H
#define HEAPWIRE_AGENT_LINUX_LAUNCH_FILTER_COUNT_H

#include <stdlib.h>
#include <string.h>

#define FILTER_COUNT_VARIABLE "HEAPWIRE_FILTERS"
#define FILTER_COUNT_ANY "any" /* The user's value, which turns the comparison off. */

/* The number has leading zeros, so that it can be raised where it stands. The kernel's limit is below 10,000. */
enum { FILTER_COUNT_DIGITS = 4, FILTER_COUNT_STATUS_BYTES = 16 << 10 };

static inline void filter_count_write(char *digits, unsigned long count)
{
    for (int i = FILTER_COUNT_DIGITS; i--; count /= 10) digits[i] = (char)('0' + count % 10);
}

/* From the text of /proc/PID/status. Before Linux 5.9 that tells only whether there is any. */
static inline unsigned long filter_count_in(const char *status)
{
    static const char label[] = "\nSeccomp_filters:";
    const char *line = strstr(status, label);
    return line ? strtoul(line + strlen(label), NULL, 10) : strstr(status, "\nSeccomp:\t2") != NULL;
}

#endif
