/* follow.h: catches up with what the title's main thread has given up where no hook saw it, as with libheapwire.a or a
 * system call in assembly. For the sender's thread. */
#ifndef HEAPWIRE_AGENT_LINUX_CONFINE_FOLLOW_H
#define HEAPWIRE_AGENT_LINUX_CONFINE_FOLLOW_H

#include <stdbool.h>

void follow_capabilities(void);
bool follow_finds_unseen_filter(void); /* The main thread is under a seccomp filter that this one is not. */

#endif
