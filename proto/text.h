/* text.h: tests text, and makes text from a title or user fit to store and to print. */
#ifndef HEAPWIRE_PROTO_TEXT_H
#define HEAPWIRE_PROTO_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

static inline bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* A terminated copy in which each NUL, and each byte that is not part of valid UTF-8, has become U+FFFD. The caller
 * frees it. NULL if memory ran out. bytes may be NULL if size_bytes is 0. */
char *text_to_utf8(const void *bytes, size_t size_bytes);

bool text_is_utf8(const void *bytes, size_t size_bytes);

/* A copy that is safe on a terminal and in a log line: invalid bytes, C0 and C1 controls, DEL and the controls of
 * writing direction are spelt as escapes, such as \x1b. The caller frees it. NULL if memory ran out. */
char *text_printable(const char *text);

#endif
