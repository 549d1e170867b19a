/* survivors.h: the allocations that are not wholly freed, in memory, grouped by id. A zeroed set is empty. */
#ifndef HEAPWIRE_SERVER_STORE_SURVIVORS_H
#define HEAPWIRE_SERVER_STORE_SURVIVORS_H

#include "server/store/store.h"

enum { SURVIVOR_GROUP_SHIFT = 14 };

/* An allocation of which something is left. */
struct live_block {
    uint64_t id, address, left_bytes;
    uint32_t site;
};

typedef void live_block_fn(void *context, struct live_block block);

struct survivor {
    uint64_t bytes; /* What is left. */
    uint32_t site;
    uint32_t id_in_group;
};

struct survivors {
    ARRAY(struct survivor) all; /* Group after group, in no order within one. */
    ARRAY(size_t) group_ends;

    /* A set that is to be saved needs its addresses, and no query does. Say which before filling it. */
    bool has_addresses;
    ARRAY(uint64_t) addresses; /* As `all`. */
};

/* To fill a set from survivors in any order, with no memory beyond the result, go over them twice: call
 * survivors_begin(), survivors_count() for each, survivors_make_room(), and survivors_place() for each. */
int survivors_begin(struct survivors *s, uint64_t end_id, struct heapwire_error *err);
int survivors_make_room(struct survivors *s, struct heapwire_error *err);

static inline void survivors_count(struct survivors *s, uint64_t id)
{
    s->group_ends.items[id >> SURVIVOR_GROUP_SHIFT]++;
}

static inline void survivors_place(struct survivors *s, struct live_block b)
{
    size_t index = s->group_ends.items[b.id >> SURVIVOR_GROUP_SHIFT]++;
    s->all.items[index] = (struct survivor){b.left_bytes, b.site, b.id & ((1U << SURVIVOR_GROUP_SHIFT) - 1)};
    if (s->has_addresses) s->addresses.items[index] = b.address;
}

/* The other way to fill a set: in the order of their ids. */
int survivors_append(struct survivors *s, struct live_block b, struct heapwire_error *err);

static inline size_t survivors_group_start(const struct survivors *s, size_t group)
{
    return group ? s->group_ends.items[group - 1] : 0;
}

/* Writes them as LIST_SURVIVORS. */
int survivors_save(const struct survivors *s, struct store *store, struct heapwire_error *err);

void survivors_free(struct survivors *s);

#endif
