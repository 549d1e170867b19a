#include "tools/analysis/input/text_file.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/numbers.h"
#include "proto/base/text.h"
#include "proto/os/files.h"
#include "proto/os/system.h"
#include "tools/analysis/base/memory.h"

#define BLANKS " \t\f\v"

enum encoding { UTF8, UTF16_LITTLE_ENDIAN, UTF16_BIG_ENDIAN };

static enum encoding guess_encoding(const uint8_t *bytes, size_t size_bytes)
{
    if (size_bytes < 2) return UTF8;
    if ((bytes[0] == 0xff && bytes[1] == 0xfe) || (bytes[0] && !bytes[1])) return UTF16_LITTLE_ENDIAN;
    return (bytes[0] == 0xfe && bytes[1] == 0xff) || (!bytes[0] && bytes[1]) ? UTF16_BIG_ENDIAN : UTF8;
}

static uint32_t unit_at(const char *text, size_t offset, enum encoding encoding)
{
    const uint8_t *bytes = (const uint8_t *)text + offset;
    return (uint32_t)(encoding == UTF16_BIG_ENDIAN ? bytes[0] << 8 | bytes[1] : bytes[1] << 8 | bytes[0]);
}

/* From UTF-16 to UTF-8. A surrogate without its partner comes out as what is not UTF-8. */
static bool convert(enum encoding encoding, char **text, size_t *size_bytes)
{
    if (*size_bytes % 2) return false;
    char *converted = memory_zeroed(2 * *size_bytes + 1, 1), *end = converted;
    for (size_t at = 0; at < *size_bytes; at += 2) {
        uint32_t unit = unit_at(*text, at, encoding), next = unit_at(*text, at + 2, encoding);
        bool is_pair = (unit & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00;
        end = text_encode(end, is_pair ? 0x10000 + ((unit & 0x3ff) << 10 | (next & 0x3ff)) : unit);
        if (is_pair) at += 2;
    }
    free(*text);
    *text = converted;
    *size_bytes = (size_t)(end - converted);
    return text_is_utf8(converted, *size_bytes);
}

/* What comes along with text that is pasted from a web page, or from several files into one. */
static void replace_invisibles(char *text)
{
    static const char *const swaps[][2] = {
        {"\xef\xbb\xbf", ""},  {"\xe2\x80\x8b", ""}, {"\xc2\xa0", " "}, {"\xe2\x80\xaf", " "},
        {"\xe2\x80\x89", " "}, {"\r\n", "\n"},       {"\r", "\n"},      {"\x1a", ""},
    };
    enum { SWAP_COUNT = COUNT_OF(swaps) };
    char *end = text;
    while (*text) {
        size_t i = 0;
        while (i < SWAP_COUNT && !text_starts_with(text, swaps[i][0])) i++;
        const char *kept = i < SWAP_COUNT ? swaps[i][1] : text;
        if (*kept) *end++ = *kept;
        text += i < SWAP_COUNT ? strlen(swaps[i][0]) : 1;
    }
    *end = '\0';
}

int text_file_read(const char *path, struct text_file *file, struct heapwire_error *err)
{
    *file = (struct text_file){.path = path, .text = memory_zeroed(TEXT_FILE_MAX_BYTES + 2, 1)};
    int count = files_read_start(path, file->text, TEXT_FILE_MAX_BYTES + 1);
    if (count < 0) return error_set(err, HEAPWIRE_EINVALID, "cannot read %.500s: %s", path, system_error_text(count));
    size_t size_bytes = (size_t)count;
    if (size_bytes > TEXT_FILE_MAX_BYTES) return error_set(err, HEAPWIRE_EINVALID, "%.500s is larger than 1 MiB", path);

    enum encoding encoding = guess_encoding((uint8_t *)file->text, size_bytes);
    if ((encoding != UTF8 && !convert(encoding, &file->text, &size_bytes)) || strlen(file->text) != size_bytes)
        return error_set(err, HEAPWIRE_EINVALID, "%.500s is not text in UTF-8 or UTF-16", path);
    replace_invisibles(file->text);
    file->rest = file->text;
    return 0;
}

char *text_file_trim(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]);) text[--length] = '\0';
    return text;
}

static void remove_comment(char *line)
{
    for (char *at = line; (at = strpbrk(at, "#;")); at++) {
        bool counts = at[0] == '#' && at[1] >= '0' && at[1] <= '9';
        if (at != line && (counts || !strchr(BLANKS, at[-1]))) continue;
        *at = '\0';
        return;
    }
}

char *text_file_next(struct text_file *file)
{
    while (file->rest) {
        char *line = text_file_trim(text_split(&file->rest, '\n'));
        file->line++;
        remove_comment(line);
        if (*line) return text_file_trim(line);
    }
    return NULL;
}

int text_file_error(const struct text_file *file, unsigned line, struct heapwire_error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = memory_vformat(format, arguments);
    va_end(arguments);
    error_format(err, HEAPWIRE_EINVALID, "%.400s:%u: %s", file->path, line, message);
    free(message);
    return HEAPWIRE_EINVALID;
}
