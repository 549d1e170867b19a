#include "server/symbols/symbols.h"

#include "server/base/path.h"
#include "server/symbols/format.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void symbols_complain(struct symbols *s, const char *format, ...)
{
    if (s->problem) return;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    size_t length = 0;
    for (; text[length]; length++)
        if ((unsigned char)text[length] < ' ' || text[length] == '\x7f') text[length] = '?';
    s->problem = memo_copy_text(s->memo, text, length);
}

struct symbols *symbols_open(const struct symbols_request *request)
{
    struct symbols *s = calloc(1, sizeof *s);
    if (!s) return NULL;
    s->format = path_is_windows(request->path) ? &pe_symbols : &elf_symbols;
    s->memo = memo_open();
    s->state = s->memo ? calloc(1, s->format->state_bytes) : NULL;
    if (!s->state) {
        symbols_close(s);
        return NULL;
    }
    s->format->open(s, request);
    return s;
}

const char *symbols_source(const struct symbols *s)
{
    return symbols_source_name(s->source);
}

const char *symbols_problem(const struct symbols *s)
{
    return s->problem;
}

size_t symbols_lookup(struct symbols *s, uint64_t address, struct symbol out[SYMBOLS_MAX_INLINE_DEPTH])
{
    return s->format->lookup(s, address, out);
}

void symbols_close(struct symbols *s)
{
    if (!s) return;
    if (s->state) s->format->close(s);
    free(s->state);
    memo_close(s->memo);
    free(s);
}
