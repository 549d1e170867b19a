#include "tools/analysis/input/text_file.h"

#include <errno.h>
#include <iconv.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/numbers.h"
#include "proto/base/text.h"
#include "tools/analysis/base/memory.h"

#define BLANKS " \t\f\v"

static const char *wide_encoding(const unsigned char *bytes, size_t size_bytes)
{
    if (size_bytes < 2) return NULL;
    if ((bytes[0] == 0xff && bytes[1] == 0xfe) || (bytes[0] && !bytes[1])) return "UTF-16LE";
    return (bytes[0] == 0xfe && bytes[1] == 0xff) || (!bytes[0] && bytes[1]) ? "UTF-16BE" : NULL;
}

static bool convert(const char *encoding, char **text, size_t *size_bytes)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1) return false;
    size_t room = 2 * *size_bytes;
    char *from = *text, *converted = memory_zeroed(room + 1, 1), *to = converted;
    bool whole = iconv(converter, &from, size_bytes, &to, &room) != (size_t)-1;
    iconv_close(converter);
    free(*text);
    *text = converted;
    *size_bytes = (size_t)(to - converted);
    return whole;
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
    FILE *stream = fopen(path, "rbe");
    size_t size_bytes = stream ? fread(file->text, 1, TEXT_FILE_MAX_BYTES + 1, stream) : 0;
    int cause = !stream || ferror(stream) ? errno : 0;
    if (stream) fclose(stream);
    if (cause) return error_set(err, HEAPWIRE_EINVALID, "cannot read %.500s: %s", path, strerror(cause));
    if (size_bytes > TEXT_FILE_MAX_BYTES) return error_set(err, HEAPWIRE_EINVALID, "%.500s is larger than 1 MiB", path);

    const char *encoding = wide_encoding((unsigned char *)file->text, size_bytes);
    if ((encoding && !convert(encoding, &file->text, &size_bytes)) || strlen(file->text) != size_bytes)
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
        char *line = text_file_trim(strsep(&file->rest, "\n"));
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
