/* threads.h: the title's threads: whether they have ended, and their names. */
#ifndef HEAPWIRE_AGENT_WINDOWS_HOOKS_THREADS_H
#define HEAPWIRE_AGENT_WINDOWS_HOOKS_THREADS_H

#include "agent/windows/os/nt.h"

void threads_name_by_exception(DWORD id, const char *name); /* The exception that debuggers know. */
void threads_forget_own_name(void);                         /* When the calling thread ends. */

#endif
