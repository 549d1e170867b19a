/* text_file.h: reads a file of settings line by line, however an editor saved it: UTF-8 or UTF-16, with or without a
 * byte order mark, and with any line ends. Failures are HEAPWIRE_EINVALID and name the file. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_INPUT_TEXT_FILE_H
#define HEAPWIRE_TOOLS_ANALYSIS_INPUT_TEXT_FILE_H

#include "proto/base/error.h"

enum { TEXT_FILE_MAX_BYTES = 1 << 20 };

struct text_file {
    const char *path;
    char *text, *rest;
    unsigned line; /* Of the one last given, from 1. */
};

/* Borrows the path. The caller frees file->text, also after a failure. */
int text_file_read(const char *path, struct text_file *file, struct heapwire_error *err);

/* The next line that has anything but a comment, without that and the blanks around it. NULL at the end. A comment
 * starts with # or ; at the start of a line or after a blank, except for a # before a digit, as in "mark:Level #2". */
char *text_file_next(struct text_file *file);

/* Takes off the blanks at both ends. */
char *text_file_trim(char *text);

/* Fills err with "PATH:LINE: " and the message. */
int text_file_error(const struct text_file *file, unsigned line, struct heapwire_error *err, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

#endif
