#include "tools/cli/write/terminal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/numbers.h"
#include "proto/base/text.h"
#include "proto/os/console.h"
#include "proto/os/unicode.h"
#include "tools/analysis/base/memory.h"

static bool is_set(const char *value)
{
    return value && *value;
}

/* With no locale at all, as in most containers, the terminal is far more likely to be UTF-8 than not. */
static bool locale_is_unicode(void)
{
    const char *const names[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        if (is_set(value)) return text_find_any_case(value, "utf") != NULL;
    }
    return true;
}

static struct terminal describe(FILE *file)
{
    struct terminal t = {.file = file, .unicode = locale_is_unicode()};
    t.width = t.height = TERMINAL_UNLIMITED;
    if (!console_measure(file, &t.width, &t.height)) return t;

    const char *type = getenv("TERM");
    t.interactive = !type || strcmp(type, "dumb") != 0;
    t.colour = t.interactive && !is_set(getenv("NO_COLOR"));
    if (!t.width) t.width = 80;
    if (!t.height) t.height = 24;
    return t;
}

void terminal_open(struct terminal *out, struct terminal *log)
{
    static char out_buffer[1 << 16], log_buffer[BUFSIZ];
    *out = describe(stdout);
    *log = describe(stderr);
    setvbuf(stdout, out_buffer, out->interactive ? _IOLBF : _IOFBF, sizeof out_buffer);
    setvbuf(stderr, log_buffer, _IOLBF, sizeof log_buffer);
}

static bool is_plain_ascii(const char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || (unsigned char)*text > '~') return false;
    return true;
}

/* Steps over one character of printable text and returns its columns. */
static size_t step(const char **text)
{
    uint32_t character = (unsigned char)**text;
    *text += character < 0x80 ? 1 : max_u64(1, text_decode(*text, strnlen(*text, 4), &character));
    return character < 0x80 ? 1 : unicode_columns(character);
}

static size_t span_width(const char *text, const char *end)
{
    size_t width = 0;
    while (text < end) width += step(&text);
    return width;
}

size_t terminal_text_width(const char *text)
{
    if (is_plain_ascii(text)) return strlen(text);
    char *printable = memory_check(text_printable(text));
    size_t width = span_width(printable, strchr(printable, '\0'));
    free(printable);
    return width;
}

const char *terminal_ellipsis(const struct terminal *t)
{
    return t->unicode ? "…" : "...";
}

size_t terminal_room(const struct terminal *t, size_t used, size_t minimum)
{
    return t->width > used + minimum ? t->width - used : minimum;
}

char *terminal_fit(const struct terminal *t, const char *text, size_t width)
{
    char *printable = memory_check(text_printable(text));
    size_t left = span_width(printable, strchr(printable, '\0'));
    if (left <= width) return printable;

    const char *ellipsis = terminal_ellipsis(t);
    size_t ellipsis_width = terminal_text_width(ellipsis);
    size_t room = width > ellipsis_width ? width - ellipsis_width : 0, head_width = 0;
    const char *head_end = printable;
    for (;;) {
        const char *next = head_end;
        size_t columns = step(&next);
        if (head_width + columns > room / 2) break;
        head_width += columns;
        head_end = next;
    }
    const char *tail = head_end;
    for (left -= head_width; left > room - head_width;) left -= step(&tail);
    char *fitted = memory_format("%.*s%s%s", (int)(head_end - printable), printable, ellipsis, tail);
    free(printable);
    return fitted;
}

static void write_span(const struct terminal *t, enum style style, const char *printable, size_t length)
{
    static const char *const codes[] = {
        [STYLE_BOLD] = "1",  [STYLE_DIM] = "2",      [STYLE_UNFREED] = "31", [STYLE_WARNING] = "33",
        [STYLE_GOOD] = "32", [STYLE_COMMAND] = "36", [STYLE_PLOT] = "34",
    };
    bool coloured = t->colour && style != STYLE_PLAIN && length;
    if (coloured) fprintf(t->file, "\033[%sm", codes[style]);
    if (t->put)
        t->put(t->file, printable, length);
    else
        fwrite(printable, 1, length, t->file);
    if (coloured) fputs("\033[0m", t->file);
}

void terminal_write(const struct terminal *t, enum style style, const char *text)
{
    char *printable = is_plain_ascii(text) ? NULL : memory_check(text_printable(text));
    if (printable) text = printable;
    write_span(t, style, text, strlen(text));
    free(printable);
}

void terminal_print(const struct terminal *t, enum style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_vformat(format, arguments);
    va_end(arguments);
    terminal_write(t, style, text);
    free(text);
}

void terminal_line(const struct terminal *t, enum style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_vformat(format, arguments);
    va_end(arguments);
    terminal_write(t, style, text);
    terminal_newline(t);
    free(text);
}

void terminal_newline(const struct terminal *t)
{
    fputc('\n', t->file);
}

void terminal_spaces(const struct terminal *t, size_t count)
{
    if (count) fprintf(t->file, "%*s", (int)count, "");
}

void terminal_paragraph(const struct terminal *t, enum style style, size_t indent, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_vformat(format, arguments);
    va_end(arguments);
    char *printable = memory_check(text_printable(text));

    size_t room = terminal_room(t, indent, 20);
    const char *line = printable;
    do {
        const char *end = line;
        for (size_t width = 0; end[strspn(end, " ")];) {
            const char *word = end + strspn(end, " "), *word_end = word + strcspn(word, " ");
            width += span_width(end, word_end);
            if (width > room && end != line) break;
            end = word_end;
        }
        if (line != printable) terminal_spaces(t, indent);
        write_span(t, style, line, (size_t)(end - line));
        terminal_newline(t);
        line = end + strspn(end, " ");
    } while (*line);
    free(printable);
    free(text);
}

int terminal_check_stdout(struct heapwire_error *err)
{
    if (!ferror(stdout)) return 0;
    /* stdio keeps the failure but not its cause, so provoke it again. */
    errno = EIO;
    fputc('\n', stdout);
    fflush(stdout);
    if (errno == EPIPE) return error_set(err, TERMINAL_ECLOSED, "stdout is closed");
    return error_set(err, HEAPWIRE_EFAILED, "cannot write to stdout: %s", strerror(errno));
}
