/* map.h: a hash map from any 64-bit key to a 64-bit value other than 0. A zeroed one is empty. */
#ifndef HEAPWIRE_PROTO_BASE_MAP_H
#define HEAPWIRE_PROTO_BASE_MAP_H

#include <stddef.h>
#include <stdint.h>

#include "proto/base/error.h"

struct map {
    struct map_slot {
        uint64_t key, value;
    } * slots;
    size_t count, capacity;
};

uint64_t map_get(const struct map *m, uint64_t key); /* 0 if absent. */

/* For a key that will be looked up this many keys later, so that the cache misses of a large map overlap. */
enum { MAP_LOOKAHEAD = 16 };
void map_prefetch(const struct map *m, uint64_t key);

/* Adds or replaces. Replacing cannot fail. */
int map_put(struct map *m, uint64_t key, uint64_t value, struct heapwire_error *err);

/* Makes room for so many entries in all, which spares the steps of growing. */
int map_reserve(struct map *m, size_t count, struct heapwire_error *err);

void map_remove(struct map *m, uint64_t key);
void map_free(struct map *m); /* Leaves it empty. */

#endif
