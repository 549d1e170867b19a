/* text.h: tests text, and makes text from a title or user fit to store and to print. */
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
