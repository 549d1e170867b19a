/* inject.h: makes a new process, which is still suspended, load the agent. Its files are not changed.
 * After a failure the process can still be resumed, or given to the other function. */
#ifndef HEAPWIRE_TOOLS_LAUNCHER_WINDOWS_INJECT_H
#define HEAPWIRE_TOOLS_LAUNCHER_WINDOWS_INJECT_H

#include "tools/launcher/windows/text.h"

/* Makes the agent the program's first import. It then starts before the program's own DLLs, and so sees their
 * static constructors. The message of a failure is only its cause. */
int inject_first(const PROCESS_INFORMATION *process, const wchar_t *agent_path, struct heapwire_error *err);

/* Has the main thread load the agent once the imported DLLs have started, before the program's entry point. */
int inject_late(const PROCESS_INFORMATION *process, const wchar_t *agent_path, struct heapwire_error *err);

#endif
