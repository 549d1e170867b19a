/* pages.h: where the agent's own memory lies. platform_map() and platform_unmap() are here too. */
#ifndef HEAPWIRE_AGENT_LINUX_OS_PAGES_H
#define HEAPWIRE_AGENT_LINUX_OS_PAGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct range {
    uintptr_t begin, end;
};

/* Holds all that the agent has mapped so far, unless the title had taken the place. */
struct range pages_own_range(void);

void *pages_map_stack(size_t size_bytes); /* With a guard inside its low end, and no emergency pages. Or NULL. */

/* Tells whether mlockall(MCL_FUTURE) is in force, from which the agent's pages are kept. Returns the former state. */
bool pages_expect_locking(bool is_expected);

bool pages_are_mapped(void *address, size_t size_bytes); /* All of them, whoever mapped them. */

#endif
