#include "proto/base/array.h"

#include "proto/base/error.h"

int array_make_room(void *items_field, size_t *capacity, size_t needed, size_t item_bytes, struct heapwire_error *err)
{
    size_t grown = *capacity + *capacity / 2 + 4;
    if (grown < needed) grown = needed;
    if (grown > PTRDIFF_MAX / item_bytes) return error_no_memory(err);

    void *items;
    memcpy(&items, items_field, sizeof items);
    items = realloc(items, grown * item_bytes);
    if (!items) return error_no_memory(err);
    memcpy(items_field, &items, sizeof items);
    *capacity = grown;
    return 0;
}

int bytes_append(struct bytes *b, const void *data, size_t size_bytes, struct heapwire_error *err)
{
    TRY(array_reserve(b, b->count + size_bytes, err));
    if (size_bytes) memcpy(b->items + b->count, data, size_bytes);
    b->count += size_bytes;
    return 0;
}

void array_touch_zeros(void *zeros, size_t size_bytes)
{
    enum { LEAST_PAGE_BYTES = 4096 };
    for (size_t i = 0; i < size_bytes; i += LEAST_PAGE_BYTES) ((volatile char *)zeros)[i] = 0;
}
