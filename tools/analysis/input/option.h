/* option.h: reads a command's options from a table, checks their values, and prints --help from the same table. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_INPUT_OPTION_H
#define HEAPWIRE_TOOLS_ANALYSIS_INPUT_OPTION_H

#include <stdint.h>

#include "tools/cli/invocation/invocation.h"

struct option_number {
    bool given;
    uint64_t value;
};

enum option_kind {
    OPTION_FLAG,     /* target: bool */
    OPTION_TEXT,     /* target: char *, not empty */
    OPTION_TIME,     /* target: char *, which units_parse_time() accepts */
    OPTION_LIST,     /* target: struct word_list. The option may be repeated. */
    OPTION_COUNT,    /* target: struct option_number */
    OPTION_SIZE,     /* target: struct option_number, in bytes */
    OPTION_DURATION, /* target: struct option_number, in nanoseconds */
    OPTION_KINDS,    /* target: struct option_number, as CaptureKind bits */
};

/* A table of these ends with an entry that has no name. */
struct option_spec {
    const char *name;
    enum option_kind kind;
    void *target;
    const char *value_name, *help;
};

/* Fills the targets, and the options that the command's role brings. Either table may be NULL. The invocation owns
 * the strings and lists. After printing the help it returns COMMAND_DONE_EARLY. */
int options_parse(struct invocation *call, const struct option_spec *own, const struct option_spec *selection);

/* Checks a value of an option that is no flag, and puts it in the target, which borrows it. `what` begins a message. */
int options_store(struct invocation *call, const struct option_spec *spec, const char *what, char *value);

/* A whole number, in decimal or after 0x. `what` begins the message if it is none. */
int options_number(const char *what, const char *text, uint64_t *out, struct heapwire_error *err);

/* A table of these ends with an entry that has no name. Further names for a value follow its first. */
struct option_choice {
    const char *name;
    int value;
};

/* Looks up a name, in any letter case and with - for _. The error lists the choices. */
int options_choose(const char *what, const char *text, const struct option_choice *choices, int *out,
                   struct heapwire_error *err);

/* Fails unless each word names a directory. */
int options_check_directories(const char *what, const struct word_list *paths, struct heapwire_error *err);

/* Splits at commas. The invocation owns the result. */
struct word_list options_split(struct invocation *call, const char *text);

#endif
