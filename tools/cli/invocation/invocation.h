/* invocation.h: what a command is, and what it is given to run with. A new command is a `struct command` in commands/,
 * named here and in the table in main.c. */
#ifndef HEAPWIRE_TOOLS_CLI_INVOCATION_INVOCATION_H
#define HEAPWIRE_TOOLS_CLI_INVOCATION_INVOCATION_H

#include <stdbool.h>
#include <stddef.h>

#include "proto/base/error.h"
#include "tools/cli/write/terminal.h"

enum { EXIT_OVER_BUDGET = 1, EXIT_USAGE = 2, EXIT_FAILED = 3 };

/* Unwinds a command like an error, but is none: the help has been printed, or the reader of stdout has gone. */
enum { COMMAND_DONE_EARLY = -100 };

struct word_list {
    char **items;
    size_t count, capacity;
};

/* One use of a command. main() releases all that it holds. */
struct invocation {
    const struct command *command;
    int argc;
    const char **argv; /* From the command's name on. */
    struct heapwire_error *err;
    struct terminal out, log; /* stdout and stderr */

    /* Set by options_parse(). */
    struct word_list words; /* The arguments that are not options. items[count] is NULL. */
    char *store, *collector;
    bool json;
    char *place_options, *selection_options; /* As given and quoted for a shell, each after a space. May be NULL. */

    const char *session; /* The S that was asked about, or NULL. */
    struct connection *connection;
    const struct Heapwire__Response *description; /* The answer that connection_ask_session() had last. */

    void **kept;
    size_t kept_count, kept_capacity;
};

struct command {
    const char *name;
    const char *arguments; /* For the usage line. */
    size_t min_words, max_words;
    const char *summary;
    const char *details;  /* A paragraph, or NULL. */
    const char *examples; /* One per line. */
    enum command_role {
        COMMAND_ANSWERS,  /* Takes --store or --collector, and --json. */
        COMMAND_LAUNCHES, /* Takes --store or --collector. Its options end at the first other word. */
        COMMAND_SHOWS,    /* Takes --store or --collector. */
        COMMAND_SERVES,   /* Takes --store. */
    } role;
    /* Returns the exit status, or a negative code after filling call->err. */
    int (*run)(struct invocation *call);
};

extern const struct command command_allocations;
extern const struct command command_check;
extern const struct command command_counters;
extern const struct command command_delete;
extern const struct command command_diff;
extern const struct command command_export;
extern const struct command command_frames;
extern const struct command command_growth;
extern const struct command command_info;
extern const struct command command_mark;
extern const struct command command_rename;
extern const struct command command_run;
extern const struct command command_serve;
extern const struct command command_sessions;
extern const struct command command_show;
extern const struct command command_sql;
extern const struct command command_start;
extern const struct command command_stop;
extern const struct command command_tags;
extern const struct command command_symbolize;
extern const struct command command_titles;
extern const struct command command_tree;
extern const struct command command_unfreed;
extern const struct command command_view;
extern const struct command command_virtual;
extern const struct command command_wait;

/* Returns its argument, which is freed when the command has ended. */
void *invocation_keep(struct invocation *call, void *allocated) __attribute__((returns_nonnull));

/* The first word if the command was given all that it takes, or else NULL: S may be left out. */
char *invocation_session_word(const struct invocation *call);

void invocation_release(struct invocation *call);

#endif
