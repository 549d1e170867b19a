/* process_hooks.h: the calls that end the process, unload a library or name a thread. */
#ifndef HEAPWIRE_AGENT_LINUX_HOOKS_PROCESS_HOOKS_H
#define HEAPWIRE_AGENT_LINUX_HOOKS_PROCESS_HOOKS_H

/* Makes quick_exit() deliver the last events. Call it once the sender runs. */
void process_hooks_watch_quick_exit(void);

#endif
