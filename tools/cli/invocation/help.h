/* help.h: lays out the help pages. */
#ifndef HEAPWIRE_TOOLS_CLI_INVOCATION_HELP_H
#define HEAPWIRE_TOOLS_CLI_INVOCATION_HELP_H

#include "tools/analysis/input/option.h"

/* A row of the command table: a heading, or a command under the last heading. */
struct command_row {
    const char *heading;
    const struct command *command;
};

void help_print_overview(const struct terminal *t, const struct command_row *rows, size_t count);

/* `own` and `selection` may be NULL. */
void help_print_command(const struct terminal *t, const struct command *command, const struct option_spec *own,
                        const struct option_spec *selection, const struct option_spec *common);

#endif
