#include "proto/base/text.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void text_note_first(char *note, size_t size_bytes, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!note[0]) vsnprintf(note, size_bytes, format, arguments);
    va_end(arguments);
}

char *text_split(char **rest, char separator)
{
    char *first = *rest;
    if ((*rest = strchr(first, separator))) *(*rest)++ = '\0';
    return first;
}

const char *text_find_any_case(const char *text, const char *part)
{
    for (size_t length = strlen(part);; text++) {
        if (!length || ((*text | 0x20) == (*part | 0x20) && strncasecmp(text, part, length) == 0)) return text;
        if (!*text) return NULL;
    }
}

char *text_encode(char *end, uint32_t character)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *end++ = (char)(leads[more] | character >> 6 * more);
    while (more--) *end++ = (char)(0x80 | (character >> 6 * more & 0x3f));
    return end;
}

size_t text_decode(const void *bytes, size_t left_bytes, uint32_t *out)
{
    const uint8_t *in = bytes;
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *out = in[0];
    if (in[0] < 0x80) return 1;
    if (in[0] < 0xc0 || in[0] >= 0xf8) return 0;
    size_t length = 2 + (size_t)(in[0] >= 0xe0) + (size_t)(in[0] >= 0xf0);
    if (length > left_bytes) return 0;
    uint32_t code = in[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((in[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (in[i] & 0x3fU);
    }
    if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return 0;
    *out = code;
    return length;
}

static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

/* Terminates text at length, and gives back the room that the worst case would have needed. */
static char *trimmed(char *text, size_t length)
{
    text[length] = '\0';
    char *smaller = realloc(text, length + 1);
    return smaller ? smaller : text;
}

char *text_to_utf8(const void *bytes, size_t size_bytes)
{
    static const uint8_t replacement[] = {0xef, 0xbf, 0xbd};
    const uint8_t *in = bytes;
    char *text = size_bytes < SIZE_MAX / 4 ? malloc(size_bytes * sizeof replacement + 1) : NULL;
    if (!text) return NULL;
    size_t used = 0;
    for (size_t i = 0; i < size_bytes;) {
        uint32_t code;
        size_t length = text_decode(in + i, size_bytes - i, &code);
        if (length && code) {
            for (; length; length--) text[used++] = (char)in[i++];
        } else {
            memcpy(text + used, replacement, sizeof replacement);
            used += sizeof replacement;
            i++;
        }
    }
    return trimmed(text, used);
}

bool text_is_utf8(const void *bytes, size_t size_bytes)
{
    for (size_t i = 0, length; i < size_bytes; i += length) {
        uint32_t code;
        length = text_decode((const uint8_t *)bytes + i, size_bytes - i, &code);
        if (!length) return false;
    }
    return true;
}

char *text_printable(const char *text)
{
    const uint8_t *in = (const uint8_t *)text;
    size_t size_bytes = strlen(text), room = size_bytes * 4 + 1, used = 0;
    char *out = size_bytes < SIZE_MAX / 4 ? malloc(room) : NULL;
    if (!out) return NULL;
    for (size_t i = 0; i < size_bytes;) {
        uint32_t code;
        size_t length = text_decode(in + i, size_bytes - i, &code);
        if (length && !is_control(code)) {
            for (; length; length--) out[used++] = text[i++];
        } else {
            used += (size_t)snprintf(out + used, room - used, length > 1 ? "\\u%04x" : "\\x%02x", (unsigned)code);
            i += length ? length : 1;
        }
    }
    return trimmed(out, used);
}
