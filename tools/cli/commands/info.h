/* info.h: the answer of `info`, for a command that ends with the same. */
#ifndef HEAPWIRE_TOOLS_CLI_COMMANDS_INFO_H
#define HEAPWIRE_TOOLS_CLI_COMMANDS_INFO_H

#include "tools/cli/invocation/invocation.h"

/* Prints the session that the invocation's last answer has described. */
void info_print(struct invocation *call, const Heapwire__Session *s);

#endif
