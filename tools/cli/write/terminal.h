/* terminal.h: writes text for people. Everything passes through text_printable(), so no caller can leak a title's
 * control codes, and for the same reason no format may hold a newline.
 * Threads: the one that called terminal_open(). */
#ifndef HEAPWIRE_TOOLS_CLI_WRITE_TERMINAL_H
#define HEAPWIRE_TOOLS_CLI_WRITE_TERMINAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "proto/base/error.h"

/* The width of a pipe or file. Nothing is shortened there. */
enum { TERMINAL_UNLIMITED = 1 << 30 };

struct terminal {
    FILE *file;
    void (*put)(FILE *file, const char *printable, size_t length); /* For a file that needs escapes. Or NULL. */
    bool interactive, colour;
    bool unicode; /* Lines and bars may be drawn with more than ASCII. */
    size_t width, height;
};

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_UNFREED, STYLE_WARNING, STYLE_GOOD, STYLE_COMMAND, STYLE_PLOT };

/* Sets up stdout and stderr. Call it before anything is written to them. */
void terminal_open(struct terminal *out, struct terminal *log);

void terminal_write(const struct terminal *t, enum style style, const char *text);
void terminal_print(const struct terminal *t, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void terminal_line(const struct terminal *t, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void terminal_newline(const struct terminal *t);
void terminal_spaces(const struct terminal *t, size_t count);

/* Breaks the text at spaces and ends the line. The cursor stands at column `indent`, where further lines start too. */
void terminal_paragraph(const struct terminal *t, enum style style, size_t indent, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* How many columns the text takes once written. */
size_t terminal_text_width(const char *text);

/* A printable copy of at most `width` columns, with an ellipsis for its middle if need be. The caller frees it. */
char *terminal_fit(const struct terminal *t, const char *text, size_t width);

const char *terminal_ellipsis(const struct terminal *t);

/* What is left of the width after `used` columns, but at least `minimum`. */
size_t terminal_room(const struct terminal *t, size_t used, size_t minimum);

/* Ends a command like any failure, but main() says nothing of it: a reader such as `head` has seen enough. */
enum { TERMINAL_ECLOSED = -100 };

/* Fails once stdout does not take what is written, with TERMINAL_ECLOSED if its reader has gone. */
int terminal_check_stdout(struct heapwire_error *err);

#endif
