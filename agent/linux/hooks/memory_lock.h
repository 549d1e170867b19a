/* memory_lock.h: mlockall() for a title that is recorded.
 *
 * The call is refused when the whole address space is larger than RLIMIT_MEMLOCK, and the agent's part of that is alone
 * larger than the usual limit. So the title's mappings are locked one by one, and the agent's are left out. */
#ifndef HEAPWIRE_AGENT_LINUX_HOOKS_MEMORY_LOCK_H
#define HEAPWIRE_AGENT_LINUX_HOOKS_MEMORY_LOCK_H

#include "agent/linux/hooks/confine.h"

long memory_lock_all(const struct confinement *step); /* As the functions of confine.h. */

#endif
