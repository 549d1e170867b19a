/* range_map.h: address ranges that do not overlap, in order. It is a sorted list of sorted leaves.
 * A zeroed map is empty. Any change makes pointers into it invalid. */
#ifndef HEAPWIRE_SERVER_INGEST_MODEL_RANGE_MAP_H
#define HEAPWIRE_SERVER_INGEST_MODEL_RANGE_MAP_H

#include "proto/base/array.h"
#include "server/ingest/state/state.h"

struct range {
    uint64_t start, end; /* Not empty. */
    uint64_t id;         /* The rest is the user's. */
    uint32_t site, split;
};

struct range_leaf {
    uint64_t high; /* No range in it ends above this, and every range in later leaves does. */
    struct range *ranges;
    uint32_t count, capacity;
};

struct range_map {
    ARRAY(struct range_leaf) leaves;
    size_t found_leaf, found_index;
};

/* Goes through a map that does not change meanwhile. `break` does not leave it. */
#define RANGE_MAP_FOR_EACH(each, map)                                                                                  \
    for (const struct range_leaf *leaf_ = (map)->leaves.items; leaf_ < array_end(&(map)->leaves); leaf_++)             \
        for (const struct range *(each) = leaf_->ranges; (each) < leaf_->ranges + leaf_->count; (each)++)

/* The first range with a byte in [start, end), or NULL. */
const struct range *range_map_find(struct range_map *m, uint64_t start, uint64_t end);

/* Takes [start, end) out of the range that range_map_find() has just returned. What lies either side stays. */
int range_map_clear_found(struct range_map *m, uint64_t start, uint64_t end, struct heapwire_error *err);

/* Changes the `split` of that range. */
void range_map_set_found_split(struct range_map *m, uint32_t split);

int range_map_insert(struct range_map *m, struct range range, struct heapwire_error *err); /* It must overlap none. */
int range_map_clear(struct range_map *m, uint64_t start, uint64_t end, struct heapwire_error *err);

/* Passes one range's bounds and id, or those of all. *last_end is that of the range before. */
void range_pass(struct range *range, uint64_t *last_end, struct state_stream *s);
void range_map_pass(struct range_map *m, struct state_stream *s);

uint64_t range_map_memory_bytes(const struct range_map *m);
void range_map_free(struct range_map *m);

#endif
