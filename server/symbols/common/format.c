#include "server/symbols/common/format.h"

#include <stdarg.h>
#include <stdio.h>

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
