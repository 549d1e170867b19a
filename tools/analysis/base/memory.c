#include "tools/analysis/base/memory.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/text.h"
#include "tools/analysis/base/exit_status.h"

void *memory_check(void *allocated)
{
    if (allocated) return allocated;
    fputs("heapwire: out of memory\n", stderr);
    _Exit(EXIT_FAILED);
}

void *memory_zeroed(size_t count, size_t item_bytes)
{
    return memory_check(calloc(count ? count : 1, item_bytes));
}

void *memory_reserve(void *items, size_t *capacity, size_t count, size_t item_bytes)
{
    if (items && count <= *capacity) return items;
    *capacity = count + count / 2 + 8;
    return memory_check(*capacity <= SIZE_MAX / item_bytes ? realloc(items, *capacity * item_bytes) : NULL);
}

char *memory_copy(const char *text)
{
    return memory_check(strdup(text));
}

char *memory_vformat(const char *format, va_list arguments)
{
    char start[256];
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(start, sizeof start, format, arguments);
    size_t size_bytes = (size_t)length + 1;
    char *text = memory_check(length < 0 ? NULL : malloc(size_bytes));
    if (size_bytes <= sizeof start)
        memcpy(text, start, size_bytes);
    else
        vsnprintf(text, size_bytes, format, again);
    va_end(again);
    return text;
}

char *memory_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_vformat(format, arguments);
    va_end(arguments);
    return text;
}

void memory_append(char **text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *tail = memory_vformat(format, arguments);
    va_end(arguments);
    char *whole = memory_format("%s%s", *text ? *text : "", tail);
    free(tail);
    free(*text);
    *text = whole;
}

char *memory_join(char *const *items, size_t count, const char *separator)
{
    size_t size_bytes = 1;
    for (size_t i = 0; i < count; i++) size_bytes += strlen(items[i]) + strlen(separator);
    char *text = memory_zeroed(size_bytes, 1), *end = text;
    for (size_t i = 0; i < count; i++) end = text_append(text_append(end, i ? separator : ""), items[i]);
    return text;
}

void *memory_keep(struct memory_owner *owner, void *allocated)
{
    owner->items = memory_reserve(owner->items, &owner->capacity, owner->count + 1, sizeof(void *));
    return owner->items[owner->count++] = memory_check(allocated);
}

void memory_release(struct memory_owner *owner)
{
    for (size_t i = 0; i < owner->count; i++) free(owner->items[i]);
    free(owner->items);
    *owner = (struct memory_owner){0};
}
