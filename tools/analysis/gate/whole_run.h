/* whole_run.h: whether a session is a whole and ordinary run, whose figures a gate can rely on. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_GATE_WHOLE_RUN_H
#define HEAPWIRE_TOOLS_ANALYSIS_GATE_WHOLE_RUN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "heapwire.pb-c.h"

/* What the user has said may be judged all the same. */
struct allowances {
    const uint64_t *statuses; /* Besides 0, and as `run` reports them: 128 plus the number for a signal. */
    size_t status_count;
    bool wrapper, unseen_calls;
};

/* Why it is not, as the rest of a sentence about the session, or NULL if it is. The caller frees it. */
char *whole_run_problem(const Heapwire__Session *session, struct allowances allowed);

#endif
