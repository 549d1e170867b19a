/* child_processes.h: finds the running children of other processes. The launcher uses it too. */
#ifndef HEAPWIRE_AGENT_WINDOWS_LAUNCH_CHILD_PROCESSES_H
#define HEAPWIRE_AGENT_WINDOWS_LAUNCH_CHILD_PROCESSES_H

#include <windows.h>

/* `known` gives the handle of a process that the caller holds open, or NULL. Each child of such a one, unless it is
 * known itself, is opened with `rights` and given to `take`, which then owns the handle. */
void child_processes_find(HANDLE (*known)(DWORD id), DWORD rights, void (*take)(HANDLE child));

#endif
