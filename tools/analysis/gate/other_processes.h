/* other_processes.h: whether a session is of the process that was meant, where one run had several. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_GATE_OTHER_PROCESSES_H
#define HEAPWIRE_TOOLS_ANALYSIS_GATE_OTHER_PROCESSES_H

#include "tools/analysis/session/source.h"

struct other_processes {
    size_t count;  /* The other processes of the run that have a session. */
    char *problem; /* Why it may be the wrong one, as the rest of a sentence about it, or NULL. The caller frees it. */
};

/* Unless `judged` is NULL, its program is the only one that can have been meant. */
int other_processes_examine(const struct source *source, const Heapwire__Session *judged, bool allows_wrapper,
                            struct other_processes *out, struct heapwire_error *err);

#endif
