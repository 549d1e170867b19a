/* invocation.h: one use of a command: what it was given, and what it holds until main() releases it. */
#ifndef HEAPWIRE_TOOLS_CLI_INVOCATION_INVOCATION_H
#define HEAPWIRE_TOOLS_CLI_INVOCATION_INVOCATION_H

#include "tools/cli/invocation/command.h"
#include "tools/cli/write/terminal.h"

/* The tables of a command's options: its own, those of its selection, and those that its role brings. */
enum option_group { GROUP_OWN, GROUP_SELECTION, GROUP_COMMON, GROUP_COUNT };

struct invocation {
    const struct command *command;
    int argc;
    const char **argv; /* From the command's name on. */
    struct heapwire_error *err;
    struct terminal out, log; /* stdout and stderr */
    struct memory_owner owner;

    /* Set by arguments_parse(). */
    const struct option_spec *options[GROUP_COUNT];
    struct word_list words;         /* The arguments that are not options. items[count] is NULL. */
    const char *session;            /* The S among them, or NULL. */
    Heapwire__Selection *selection; /* NULL if the command takes none. */
    char *store, *collector;
    bool json, help;
    char *place_options, *selection_options; /* As given and quoted for a shell, each after a space. May be NULL. */

    /* Set by connection.h. */
    struct connection *connection;
    const char *asked_session;             /* The S of the last request, or NULL. */
    const Heapwire__Response *description; /* The last answer that described a session. */

    /* A command may set these, to exit with another status than 0 after a success, or the usual after a failure. */
    int exit_status, failure_status;
};

/* Returns its argument, which is freed when the command has ended. */
void *invocation_keep(struct invocation *call, void *allocated) __attribute__((returns_nonnull));

void invocation_release(struct invocation *call);

/* For a command that serves, after signals_hold_stop(). It fails at once if stdout has failed, since nobody can then
 * know where the command listens. */
int invocation_await_stop(struct invocation *call);

#endif
