/* emergency.h: pages that the agent maps ahead, so that it can still tell of a title that has run out of memory.
 * They are not touched until they are needed. Any thread may call these. */
#ifndef HEAPWIRE_AGENT_BASE_EMERGENCY_H
#define HEAPWIRE_AGENT_BASE_EMERGENCY_H

#include <stdbool.h>
#include <stddef.h>

void emergency_init(void); /* Only the first call does anything. */

/* For platform_map(), when the OS has refused. Zeroed pages, or NULL. The last half is only for the sender, and for a
 * thread that is recording a failed allocation. */
void *emergency_take(size_t size_bytes);

bool emergency_holds(const void *address); /* Such pages are never given back. */

#endif
