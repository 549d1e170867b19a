/* table.h: every command, in the order of the help. */
#ifndef HEAPWIRE_TOOLS_CLI_COMMANDS_TABLE_H
#define HEAPWIRE_TOOLS_CLI_COMMANDS_TABLE_H

#include "tools/cli/invocation/command.h"

extern const struct command_row command_table[];

#endif
