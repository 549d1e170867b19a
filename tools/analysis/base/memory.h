/* memory.h: allocation for the command, its analyses and the viewer's server. The caller frees what these return.
 *
 * They are the one exception to the rule in proto/base/error.h. A command holds no data that could be lost and can do
 * nothing useful without memory, so they never return NULL: they say that it ran out, and exit with EXIT_FAILED. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_BASE_MEMORY_H
#define HEAPWIRE_TOOLS_ANALYSIS_BASE_MEMORY_H

#include <stdarg.h>
#include <stddef.h>

/* Passes on what another allocating function returned. */
void *memory_check(void *allocated) __attribute__((returns_nonnull));

void *memory_zeroed(size_t count, size_t item_bytes) __attribute__((returns_nonnull));

/* Returns the array, which may have moved, with room for at least count items. */
void *memory_reserve(void *items, size_t *capacity, size_t count, size_t item_bytes) __attribute__((returns_nonnull));

char *memory_copy(const char *text) __attribute__((returns_nonnull));
char *memory_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *memory_vformat(const char *format, va_list arguments) __attribute__((format(printf, 1, 0), returns_nonnull));

/* Adds to the end of *text, which may be NULL. */
void memory_append(char **text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The items with the separator between them. */
char *memory_join(char *const *items, size_t count, const char *separator) __attribute__((returns_nonnull));

/* Allocations that are freed together. Starts zeroed. */
struct memory_owner {
    void **items;
    size_t count, capacity;
};

/* memory_check(), and the owner then has the allocation until memory_release(). */
void *memory_keep(struct memory_owner *owner, void *allocated) __attribute__((returns_nonnull));
void memory_release(struct memory_owner *owner);

#endif
