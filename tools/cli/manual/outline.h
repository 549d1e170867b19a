/* outline.h: every command with all of its options, which is what the formats are written from. */
#ifndef HEAPWIRE_TOOLS_CLI_MANUAL_OUTLINE_H
#define HEAPWIRE_TOOLS_CLI_MANUAL_OUTLINE_H

#include "tools/cli/invocation/invocation.h"

struct outline_command {
    const struct command *command;
    const char *heading;    /* Only the first under each has it. */
    struct invocation call; /* It has the options, by group. */
};

struct outline {
    const char *date;
    struct outline_command *commands;
    size_t count;
    struct outline_command
        *root; /* heapwire itself, whose name is empty, with the options that may precede a command. */
};

/* Borrows both. */
struct outline outline_make(const struct command_row *table, const char *date);
void outline_release(struct outline *outline);

/* The command's options of all groups, by index. NULL after the last. */
const struct option_spec *outline_option(const struct outline_command *c, size_t index);

#endif
