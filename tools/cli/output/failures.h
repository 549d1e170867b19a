/* failures.h: the failed allocations in the answer to an InfoQuery. */
#ifndef HEAPWIRE_TOOLS_CLI_OUTPUT_FAILURES_H
#define HEAPWIRE_TOOLS_CLI_OUTPUT_FAILURES_H

#include "tools/cli/invocation/invocation.h"
#include "tools/cli/write/json.h"

/* The field "failed_allocations". */
void failures_emit(struct json_writer *w, const Heapwire__Response *answer);

/* The first failure of the first few stacks and the last of all, or else every one. Each has its stack and the command
 * for what was live then. */
void failures_print(struct invocation *call, const Heapwire__Response *answer, bool all);

#endif
