/* text.h: tests and splits text, and makes text from a title or user fit to store and to print. */
#ifndef HEAPWIRE_PROTO_BASE_TEXT_H
#define HEAPWIRE_PROTO_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Copies text with its terminator, and returns where that now is. */
static inline char *text_append(char *end, const char *text)
{
    size_t length = strlen(text);
    return (char *)memcpy(end, text, length + 1) + length;
}

/* As snprintf(), unless there is a note already: of several problems, the first is the one to tell. */
void text_note_first(char *note, size_t size_bytes, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Ends *rest at its first separator and returns it. *rest is then what follows, or NULL if there was no separator. */
char *text_split(char **rest, char separator);

/* As strstr(), but ASCII letters match in either case. */
const char *text_find_any_case(const char *text, const char *part);

/* Returns the length of the character at bytes, or 0 if it is not valid UTF-8. left_bytes is at least 1. */
size_t text_decode(const void *bytes, size_t left_bytes, uint32_t *out);

/* Writes one to four bytes of UTF-8, and returns their end. */
char *text_encode(char *end, uint32_t character);

/* FNV-1a. The viewer's links hold numbers that are made from it, so it must not change. */
static inline uint64_t text_hash(const void *bytes, size_t size_bytes)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size_bytes; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* A terminated copy in which each NUL, and each byte that is not part of valid UTF-8, has become U+FFFD. The caller
 * frees it. NULL if memory ran out. bytes may be NULL if size_bytes is 0. */
char *text_to_utf8(const void *bytes, size_t size_bytes);

bool text_is_utf8(const void *bytes, size_t size_bytes);

/* A copy that is safe on a terminal and in a log line: invalid bytes, C0 and C1 controls, DEL and the controls of
 * writing direction are spelt as escapes, such as \x1b. The caller frees it. NULL if memory ran out. */
char *text_printable(const char *text);

#endif
