/* unhooked.h: restrictions that the title put on itself without passing a hook.
 *
 * Linux keeps capabilities and seccomp filters per thread, and the sender must not keep a right that the title gave up.
 * The hooks normally see to that. They miss a system call made in assembly, and libheapwire.a has none. So the sender
 * also compares itself with the title's main thread now and then. Threads: the sender's. */
#ifndef HEAPWIRE_AGENT_LINUX_CONFINE_UNHOOKED_H
#define HEAPWIRE_AGENT_LINUX_CONFINE_UNHOOKED_H

#include <stdbool.h>

void unhooked_drop_capabilities(void); /* Those that the main thread has given up for good. */
bool unhooked_filter_exists(void);     /* The main thread is under a seccomp filter that this one is not. */

#endif
