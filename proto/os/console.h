/* console.h: the command's standard streams. */
#ifndef HEAPWIRE_PROTO_OS_CONSOLE_H
#define HEAPWIRE_PROTO_OS_CONSOLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* Comes first in main(). A socket or session file must not take the place of a closed stdout, so this puts a stand-in
 * there that fails when written to. A launched program finds the streams as they were. */
void console_prepare(void);

/* False unless the stream is a terminal. A size that is not known is 0. */
bool console_measure(FILE *file, size_t *columns, size_t *rows);

/* As fputs(), for short texts to a stream that only one thread uses. Its lock would cost more than the writing. */
void console_put(FILE *file, const char *text);

#endif
