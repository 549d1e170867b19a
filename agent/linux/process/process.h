/* process.h: the agent's life in a process: whether it records, starting the sender, forks, and exit. */
#ifndef HEAPWIRE_AGENT_LINUX_PROCESS_PROCESS_H
#define HEAPWIRE_AGENT_LINUX_PROCESS_PROCESS_H

#include "agent/base/settings.h"

const struct settings *process_settings(void); /* NULL unless they name a collector. */
bool process_is_recording(void);               /* This process has a sender, with or without a capture. */
void process_stop_recording(void);             /* Once the sender has ended for good. */

/* False in a child of vfork(), which must change nothing. One of a bare clone() stops acting as its parent. */
bool process_settle_into_child(void);

void process_finish_exit(int status); /* Delivers the last events. */
void process_count_children(int change);

#endif
