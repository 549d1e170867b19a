/* main_session.h: tells the title from the wrappers and helpers that a run has recorded with it. */
#ifndef HEAPWIRE_TOOLS_CLI_RECORDING_MAIN_SESSION_H
#define HEAPWIRE_TOOLS_CLI_RECORDING_MAIN_SESSION_H

#include "tools/cli/invocation/invocation.h"

/* Chooses among the answer's sessions, of which there is at least one. Of one process, it is the last image. Of
 * several, it is the one that allocated the most bytes, with shells and replaced images as a last resort. The session
 * has its totals unless the collector failed to give them, and lasts as long as the invocation. */
const Heapwire__Session *main_session_choose(struct invocation *call, const Heapwire__Response *answer,
                                             bool several_processes);

#endif
