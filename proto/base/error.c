#include "proto/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(struct heapwire_error *err, int code, const char *format, ...)
{
    char message[sizeof err->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    err->code = code;
    memcpy(err->message, message, strlen(message) + 1);
}

bool error_is_no_memory(const struct heapwire_error *err)
{
    struct heapwire_error example;
    return err->code == error_no_memory(&example) && strcmp(err->message, example.message) == 0;
}
