/* id_set.h: a set of ids or positions, whose memory follows how many it has and not how high they are. A zeroed one is
 * empty. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_ID_SET_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_ID_SET_H

#include <stdbool.h>

#include "proto/base/map.h"

enum { ID_SET_WORD_IDS = 64 };

struct id_set {
    struct map words;
};

static inline bool id_set_has(const struct id_set *s, uint64_t id)
{
    return map_get(&s->words, id / ID_SET_WORD_IDS) >> id % ID_SET_WORD_IDS & 1;
}

static inline int id_set_add(struct id_set *s, uint64_t id, struct heapwire_error *err)
{
    uint64_t key = id / ID_SET_WORD_IDS;
    return map_put(&s->words, key, map_get(&s->words, key) | (uint64_t)1 << id % ID_SET_WORD_IDS, err);
}

/* Gives back the room of about [first, end), for a caller that will ask about nothing below `end` again. */
static inline void id_set_forget(struct id_set *s, uint64_t first, uint64_t end)
{
    for (uint64_t key = first / ID_SET_WORD_IDS; key < end / ID_SET_WORD_IDS; key++) map_remove(&s->words, key);
}

static inline void id_set_free(struct id_set *s)
{
    map_free(&s->words);
}

#endif
