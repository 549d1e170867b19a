/* command_line.h: splits a command line as Microsoft's C library does, and keeps where each word began.
 *
 * Windows passes one string, and each program splits it by rules of its own. Only its own text, untouched, is sure to
 * mean the same to the program as it would have without the launcher. */
#ifndef HEAPWIRE_TOOLS_LAUNCHER_WINDOWS_COMMAND_LINE_H
#define HEAPWIRE_TOOLS_LAUNCHER_WINDOWS_COMMAND_LINE_H

#include <stddef.h>

struct command_line {
    int count;
    char **words;    /* UTF-8, without their quoting. */
    wchar_t **tails; /* The line itself, from each word on. */
};

/* The result points into `line`, and lasts until the launcher exits. */
struct command_line command_line_split(wchar_t *line);

#endif
