#include "tools/analysis/base/sentences.h"

#include <stdlib.h>
#include <string.h>

#include "tools/analysis/base/memory.h"

void sentences_add(struct sentences *list, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_vformat(format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i], text) != 0) continue;
        free(text);
        return;
    }
    list->items = memory_reserve(list->items, &list->capacity, list->count + 1, sizeof(char *));
    list->items[list->count++] = text;
}

void sentences_release(struct sentences *list)
{
    for (size_t i = 0; i < list->count; i++) free(list->items[i]);
    free(list->items);
}
