/* arena.h: memory that is released all at once. A zeroed arena is empty. */
#ifndef HEAPWIRE_PROTO_BASE_ARENA_H
#define HEAPWIRE_PROTO_BASE_ARENA_H

#include <stdarg.h>
#include <stddef.h>

#include "proto/base/error.h"

struct arena {
    struct arena_block *blocks;
    char *next;
    size_t left_bytes;
};

/* Each returns NULL if memory ran out. */
void *arena_alloc(struct arena *a, size_t count, size_t item_bytes);    /* Zeroed. count may be 0. */
char *arena_copy(struct arena *a, const void *data, size_t size_bytes); /* Adds a terminator. */
char *arena_vprintf(struct arena *a, const char *format, va_list arguments) __attribute__((format(printf, 2, 0)));
char *arena_printf(struct arena *a, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Points `pointer` at `count` zeroed items, and yields 0 or a failure. */
#define arena_new(a, pointer, count, err)                                                                              \
    (((pointer) = arena_alloc((a), (count), sizeof((pointer)[0]) /* NOLINT */)) ? 0 : error_no_memory(err))

void arena_free(struct arena *a); /* Leaves it empty. */

#endif
