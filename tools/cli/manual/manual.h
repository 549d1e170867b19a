/* manual.h: describes a table of commands in one of the formats of this folder. */
#ifndef HEAPWIRE_TOOLS_CLI_MANUAL_MANUAL_H
#define HEAPWIRE_TOOLS_CLI_MANUAL_MANUAL_H

#include "tools/cli/invocation/command.h"

/* The arguments are roff, bash, zsh or fish, and the date. It writes to stdout, and returns the exit status. The result
 * is whole once the file fixed.FORMAT has been added to its end. */
int manual_main(const struct command_row *table, int argc, char **argv);

#endif
