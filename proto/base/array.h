/* array.h: growable arrays of any type. A zeroed one is empty, and free(a.items) releases it.
 * The macros evaluate their array and count arguments more than once. Growing moves the items. */
#ifndef HEAPWIRE_PROTO_BASE_ARRAY_H
#define HEAPWIRE_PROTO_BASE_ARRAY_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/error.h"

#define ARRAY_FIELDS(type)                                                                                             \
    type *items; /* NOLINT(bugprone-macro-parentheses) */                                                              \
    size_t count, capacity

#define ARRAY(type)                                                                                                    \
    struct {                                                                                                           \
        ARRAY_FIELDS(type);                                                                                            \
    }

struct bytes {
    ARRAY_FIELDS(uint8_t);
};

int array_make_room(void *items_field, size_t *capacity, size_t needed, size_t item_bytes, struct heapwire_error *err);

/* Makes room for n items in all. Afterwards items is not NULL. */
#define array_reserve(a, n, err)                                                                                       \
    ((a)->items && (n) <= (a)->capacity                                                                                \
         ? 0                                                                                                           \
         : array_make_room(&(a)->items, &(a)->capacity, (n), sizeof((a)->items[0]) /* NOLINT */, (err)))

#define array_push(a, err, ...)                                                                                        \
    (array_reserve((a), (a)->count + 1, (err)) < 0 ? HEAPWIRE_EFAILED                                                  \
                                                   : ((a)->items[(a)->count] = (__VA_ARGS__), (a)->count++, 0))

/* For code that does without an item when memory runs out. Yields whether it was added. Counts then fit 32 bits. */
#define array_try_push(a, ...)                                                                                         \
    ((a)->count < INT32_MAX && array_push((a), &(struct heapwire_error){0}, __VA_ARGS__) == 0)

/* Appends zeroed items until there are n, which is no less than the count. */
#define array_extend(a, n, err)                                                                                        \
    (array_reserve((a), (n), (err)) < 0                                                                                \
         ? HEAPWIRE_EFAILED                                                                                            \
         : (memset((a)->items + (a)->count, 0, ((n) - (a)->count) * sizeof((a)->items[0])), (a)->count = (n), 0))

/* Just past the last item. Adding even 0 to NULL is undefined. */
#define array_end(a) ((a)->count ? (a)->items + (a)->count : (a)->items)

int bytes_append(struct bytes *b, const void *data, size_t size_bytes, struct heapwire_error *err);

/* For fresh zeros, nearly all of which will be read and then written. Each page would otherwise fault twice. */
void array_touch_zeros(void *zeros, size_t size_bytes);

#endif
