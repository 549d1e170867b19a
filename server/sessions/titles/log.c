#include "server/sessions/titles/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/base/text.h"

void log_line(const struct log *log, const char *format, ...)
{
    if (!log->write) return;
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    char *printable = text_printable(line);
    log->write(log->context, printable ? printable : "out of memory");
    free(printable);
}
