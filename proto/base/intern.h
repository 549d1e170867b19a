/* intern.h: numbers distinct byte strings from 1, in the order in which they are first seen. A zeroed one is empty. */
#ifndef HEAPWIRE_PROTO_BASE_INTERN_H
#define HEAPWIRE_PROTO_BASE_INTERN_H

#include "proto/base/array.h"
#include "proto/base/map.h"

struct intern {
    struct bytes keys;  /* All of them, one after another. */
    ARRAY(size_t) ends; /* Of each in keys. Its count is the highest number. */
    struct map by_hash;
};

int intern_add(struct intern *t, const void *key, size_t key_bytes, uint32_t *number, struct heapwire_error *err);
void intern_free(struct intern *t);

#endif
