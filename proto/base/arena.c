#include "proto/base/arena.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = 32 << 10, ALIGNMENT = 8 };

struct arena_block {
    struct arena_block *older;
    uint64_t data[];
};

static void *add_block(struct arena *a, size_t size_bytes)
{
    struct arena_block *block = calloc(1, sizeof *block + size_bytes);
    if (!block) return NULL;
    block->older = a->blocks;
    a->blocks = block;
    return block->data;
}

void *arena_alloc(struct arena *a, size_t count, size_t item_bytes)
{
    if (count > PTRDIFF_MAX / 2 / item_bytes) return NULL;
    size_t size_bytes = (count * item_bytes + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    if (size_bytes > BLOCK_BYTES / 4) return add_block(a, size_bytes);
    if (size_bytes >= a->left_bytes) {
        char *fresh = add_block(a, BLOCK_BYTES);
        if (!fresh) return NULL;
        a->next = fresh;
        a->left_bytes = BLOCK_BYTES;
    }
    void *result = a->next;
    a->next += size_bytes;
    a->left_bytes -= size_bytes;
    return result;
}

char *arena_copy(struct arena *a, const void *data, size_t size_bytes)
{
    char *copy = arena_alloc(a, size_bytes + 1, 1);
    if (copy && size_bytes) memcpy(copy, data, size_bytes);
    return copy;
}

char *arena_vprintf(struct arena *a, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    char *text = length < 0 ? NULL : arena_alloc(a, (size_t)length + 1, 1);
    if (text) vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
}

char *arena_printf(struct arena *a, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(a, format, arguments);
    va_end(arguments);
    return text;
}

void arena_free(struct arena *a)
{
    while (a->blocks) {
        struct arena_block *older = a->blocks->older;
        free(a->blocks);
        a->blocks = older;
    }
    *a = (struct arena){0};
}
