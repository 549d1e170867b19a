#include "proto/base/map.h"

#include <stdlib.h>

#include "proto/base/array.h"
#include "proto/base/numbers.h"

/* The key's slot, or the empty one where it would go. */
static struct map_slot *find(const struct map *m, uint64_t key)
{
    size_t mask = m->capacity - 1, i = mix_u64(key) & mask;
    while (m->slots[i].value && m->slots[i].key != key) i = (i + 1) & mask;
    return &m->slots[i];
}

static size_t most_entries(size_t capacity)
{
    return capacity / 2 + capacity / 8;
}

int map_reserve(struct map *m, size_t count, struct heapwire_error *err)
{
    if (count <= most_entries(m->capacity)) return 0;
    struct map grown = {.count = m->count, .capacity = 8};
    while (most_entries(grown.capacity) < count) grown.capacity *= 2;
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots) return error_no_memory(err);
    array_touch_zeros(grown.slots, grown.capacity * sizeof *grown.slots);
    for (size_t i = 0; i < m->capacity; i++)
        if (m->slots[i].value) *find(&grown, m->slots[i].key) = m->slots[i];
    free(m->slots);
    *m = grown;
    return 0;
}

uint64_t map_get(const struct map *m, uint64_t key)
{
    return m->count ? find(m, key)->value : 0;
}

void map_prefetch(const struct map *m, uint64_t key)
{
    if (m->capacity) __builtin_prefetch(&m->slots[mix_u64(key) & (m->capacity - 1)]);
}

int map_put(struct map *m, uint64_t key, uint64_t value, struct heapwire_error *err)
{
    if (m->count >= most_entries(m->capacity) && !map_get(m, key)) TRY(map_reserve(m, m->count + 1, err));
    struct map_slot *slot = find(m, key);
    m->count += !slot->value;
    *slot = (struct map_slot){key, value};
    return 0;
}

void map_remove(struct map *m, uint64_t key)
{
    if (!map_get(m, key)) return;
    size_t mask = m->capacity - 1, hole = (size_t)(find(m, key) - m->slots);
    /* Later slots of the same run move back, so that no search stops short at the hole. */
    for (size_t i = (hole + 1) & mask; m->slots[i].value; i = (i + 1) & mask) {
        if (((i - mix_u64(m->slots[i].key)) & mask) < ((i - hole) & mask)) continue;
        m->slots[hole] = m->slots[i];
        hole = i;
    }
    m->slots[hole].value = 0;
    m->count--;
}

void map_free(struct map *m)
{
    free(m->slots);
    *m = (struct map){0};
}
