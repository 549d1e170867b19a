/* command.h: what a command is. Dispatch, --help, the man page and the shells' completion all read it from here.
 * tools/cli/commands/table.c says how to add one. */
#ifndef HEAPWIRE_TOOLS_CLI_INVOCATION_COMMAND_H
#define HEAPWIRE_TOOLS_CLI_INVOCATION_COMMAND_H

#include "proto/base/text.h"
#include "tools/analysis/input/selection.h"

struct invocation;

struct command {
    const char *name;
    const char *arguments; /* For the usage line. If it starts with S or [S], the first word is a session. */
    size_t min_words, max_words;
    const char *summary;
    const char *details;               /* A paragraph, or NULL. */
    const char *examples;              /* One per line. */
    const struct option_spec *options; /* Its own, or NULL. A process runs one command, so their targets are static. */
    enum selection_scope selection;
    enum command_role {
        COMMAND_ANSWERS,      /* Takes --store or --collector, and --json. */
        COMMAND_LAUNCHES,     /* Takes --store or --collector. Its options end at the first other word. */
        COMMAND_SHOWS,        /* Takes --store or --collector. */
        COMMAND_SERVES,       /* Takes --store. */
        COMMAND_STANDS_ALONE, /* Takes none of those. */
    } role;

    /* Called once the arguments have been read and found right. A failure fills call->err. */
    int (*run)(struct invocation *call);

    /* Few commands need these. The first may change call->argv. The second is called in place of `run`. */
    void (*before_parsing)(struct invocation *call);
    int (*on_wrong_usage)(struct invocation *call, int rc);
};

/* A heading, or a command under the last heading. A table of these ends with a row that has neither. */
struct command_row {
    const char *heading;
    const struct command *command;
};

static inline bool command_takes_session(const struct command *command)
{
    return command->arguments[0] == 'S' || text_starts_with(command->arguments, "[S]");
}

#endif
