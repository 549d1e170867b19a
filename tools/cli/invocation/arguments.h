/* arguments.h: reads a command line by the tables of the command's options. */
#ifndef HEAPWIRE_TOOLS_CLI_INVOCATION_ARGUMENTS_H
#define HEAPWIRE_TOOLS_CLI_INVOCATION_ARGUMENTS_H

#include "tools/cli/invocation/invocation.h"

/* Fills the targets of the command's options, and the invocation. After --help, it sets call->help and reads no more.
 */
int arguments_parse(struct invocation *call);

/* Only sets call->options, for those who describe a command. Returns the selection that they would fill. */
struct selection_draft *arguments_list_options(struct invocation *call);

#endif
