/* survivors.h: the allocations that are not wholly freed, in memory, grouped by id. A zeroed set is empty. */
#ifndef HEAPWIRE_SERVER_STORE_SURVIVORS_H
#define HEAPWIRE_SERVER_STORE_SURVIVORS_H

#include "server/store/store.h"

enum { SURVIVOR_GROUP_SHIFT = 14 };

struct survivor {
    uint64_t bytes; /* What is left. */
    uint32_t site;
    uint32_t id_in_group;
};

struct survivors {
    ARRAY(struct survivor) all; /* Group after group, in no order within one. */
    ARRAY(size_t) group_ends;
};

/* To fill a set from survivors in any order, with no memory beyond the result, go over them twice: call
 * survivors_begin(), survivors_count() for each, survivors_make_room(), and survivors_place() for each. */
int survivors_begin(struct survivors *s, uint64_t end_id, struct heapwire_error *err);
int survivors_make_room(struct survivors *s, struct heapwire_error *err);

static inline void survivors_count(struct survivors *s, uint64_t id)
{
    s->group_ends.items[id >> SURVIVOR_GROUP_SHIFT]++;
}

static inline void survivors_place(struct survivors *s, uint64_t id, uint32_t site, uint64_t bytes)
{
    s->all.items[s->group_ends.items[id >> SURVIVOR_GROUP_SHIFT]++] =
        (struct survivor){bytes, site, id & ((1U << SURVIVOR_GROUP_SHIFT) - 1)};
}

/* The other way to fill a set: in the order of their ids. */
int survivors_append(struct survivors *s, uint64_t id, uint32_t site, uint64_t bytes, struct heapwire_error *err);

static inline size_t survivors_group_start(const struct survivors *s, size_t group)
{
    return group ? s->group_ends.items[group - 1] : 0;
}

/* Writes them as LIST_SURVIVORS. */
int survivors_save(const struct survivors *s, struct store *store, struct heapwire_error *err);

void survivors_free(struct survivors *s);

#endif
