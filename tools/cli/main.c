/* main.c: finds the command, runs it, and turns its result into a message and an exit status. */
#include <string.h>

#include "proto/os/console.h"
#include "proto/os/signals.h"
#include "proto/recording/reader.h"
#include "tools/analysis/base/exit_status.h"
#include "tools/cli/commands/table.h"
#include "tools/cli/invocation/arguments.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/invocation/help.h"

/* Moves the command's name in front of the options that every command takes. */
static void bring_name_forward(int argc, const char **argv)
{
    int at = 0;
    while (at < argc) {
        const char *word = argv[at];
        if (strcmp(word, "--store") == 0 || strcmp(word, "--collector") == 0)
            at += 2;
        else if (strcmp(word, "--json") == 0 || strncmp(word, "--store=", 8) == 0 ||
                 strncmp(word, "--collector=", 12) == 0)
            at++;
        else
            break;
    }
    if (at >= argc) return;
    const char *name = argv[at];
    memmove(argv + 1, argv, (size_t)at * sizeof *argv);
    argv[0] = name;
}

static int run(struct invocation *call, const struct command *command)
{
    call->command = command;
    /* A launcher first has to note the dispositions that its program inherits. */
    if (command->role != COMMAND_LAUNCHES) signals_ignore_broken_pipe();
    int rc = arguments_parse(call);
    if (rc < 0) return command->on_wrong_usage ? command->on_wrong_usage(call, rc) : rc;
    if (call->help) {
        help_print_command(call);
        return 0;
    }
    rc = command->run(call);
    /* A collector elsewhere cannot see the file. */
    if (rc == HEAPWIRE_ENOTFOUND && recording_is_at(call->asked_session))
        return error_set(call->err, rc,
                         "%.600s. The file %.200s is a recording: 'heapwire import' makes a session of it",
                         call->err->message, call->asked_session);
    return rc;
}

static int dispatch(struct invocation *call)
{
    if (call->argc < 1) {
        help_print_overview(&call->log, command_table);
        call->exit_status = EXIT_USAGE;
        return 0;
    }
    bring_name_forward(call->argc, call->argv);
    const char *name = call->argv[0];
    if (strcmp(name, "--version") == 0 || strcmp(name, "version") == 0) {
        terminal_line(&call->out, STYLE_PLAIN, "heapwire %s", HEAPWIRE_VERSION);
        return 0;
    }
    if (strcmp(name, "help") == 0 || strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0) {
        if (call->argc == 1 || call->argv[1][0] == '-' || strcmp(call->argv[1], "help") == 0) {
            help_print_overview(&call->out, command_table);
            return 0;
        }
        name = call->argv[0] = call->argv[1];
        call->argv[1] = "--help";
    }
    for (const struct command_row *row = command_table; row->heading || row->command; row++)
        if (row->command && strcmp(row->command->name, name) == 0) return run(call, row->command);
    return error_set(call->err, HEAPWIRE_EINVALID, "'%.200s' is not a command (see 'heapwire --help')", name);
}

int main(int argc, const char **argv)
{
    console_prepare();
    struct heapwire_error err = {0};
    struct invocation call = {.argc = argc - 1, .argv = argv + 1, .err = &err};
    terminal_open(&call.out, &call.log);

    int rc = dispatch(&call);
    if (rc == TERMINAL_ECLOSED) rc = 0;
    fflush(stdout);
    if (rc == 0 && terminal_check_stdout(&err) == HEAPWIRE_EFAILED) rc = HEAPWIRE_EFAILED;
    if (rc < 0) {
        terminal_line(&call.log, STYLE_PLAIN, "heapwire: %s", err.message);
        call.exit_status = call.failure_status       ? call.failure_status
                           : rc == HEAPWIRE_EINVALID ? EXIT_USAGE
                                                     : EXIT_FAILED;
    }
    connection_close(&call);
    invocation_release(&call);
    return call.exit_status;
}
