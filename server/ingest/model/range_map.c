#include "server/ingest/model/range_map.h"

#include "proto/base/error.h"
#include "proto/base/search.h"

enum { LEAF_RANGES = 128 };

/* Sets found_leaf and found_index to where a range that ends just above the address would go. */
static void seek(struct range_map *m, uint64_t address)
{
    const struct range_leaf *leaves = m->leaves.items;
    size_t at = m->found_leaf;
    /* An allocator's next call is often near its last. */
    if (at >= m->leaves.count || leaves[at].high <= address || (at && leaves[at - 1].high > address))
        SEARCH(at, m->leaves.count - 1, leaves[at].high <= address);

    size_t index;
    SEARCH(index, leaves[at].count, leaves[at].ranges[index].end <= address);
    m->found_leaf = at;
    m->found_index = index;
}

const struct range *range_map_find(struct range_map *m, uint64_t start, uint64_t end)
{
    if (!m->leaves.count || start >= end) return NULL;
    seek(m, start);
    if (m->found_index == m->leaves.items[m->found_leaf].count) {
        if (m->found_leaf + 1 == m->leaves.count) return NULL;
        m->found_leaf++;
        m->found_index = 0;
    }
    const struct range *found = &m->leaves.items[m->found_leaf].ranges[m->found_index];
    return found->start < end ? found : NULL;
}

void range_map_set_found_split(struct range_map *m, uint32_t split)
{
    m->leaves.items[m->found_leaf].ranges[m->found_index].split = split;
}

/* Only a map's one leaf may be empty. */
static void remove_found(struct range_map *m)
{
    struct range_leaf *leaf = &m->leaves.items[m->found_leaf];
    struct range *found = &leaf->ranges[m->found_index];
    memmove(found, found + 1, (--leaf->count - m->found_index) * sizeof *found);
    if (leaf->count || m->leaves.count == 1) return;
    free(leaf->ranges);
    memmove(leaf, leaf + 1, (--m->leaves.count - m->found_leaf) * sizeof *leaf);
    m->leaves.items[m->leaves.count - 1].high = UINT64_MAX;
}

int range_map_clear_found(struct range_map *m, uint64_t start, uint64_t end, struct heapwire_error *err)
{
    struct range *found = &m->leaves.items[m->found_leaf].ranges[m->found_index], before = *found;
    if (found->end > end)
        found->start = end;
    else
        remove_found(m);
    before.end = start;
    return before.start < before.end ? range_map_insert(m, before, err) : 0;
}

/* A leaf that is filled at one end is split there, so that a bump allocator leaves full leaves behind. */
static int split_found_leaf(struct range_map *m, struct heapwire_error *err)
{
    size_t kept = m->found_index == LEAF_RANGES ? LEAF_RANGES - 1 : m->found_index == 0 ? 1 : LEAF_RANGES / 2;
    TRY(array_reserve(&m->leaves, m->leaves.count + 1, err));
    struct range_leaf *leaf = &m->leaves.items[m->found_leaf];
    struct range_leaf upper = {leaf->high, malloc(LEAF_RANGES * sizeof *leaf->ranges), LEAF_RANGES - kept, LEAF_RANGES};
    if (!upper.ranges) return error_no_memory(err);
    memcpy(upper.ranges, leaf->ranges + kept, upper.count * sizeof *upper.ranges);
    leaf->count = (uint32_t)kept;
    leaf->high = leaf->ranges[kept - 1].end;
    memmove(leaf + 2, leaf + 1, (m->leaves.count++ - m->found_leaf - 1) * sizeof *leaf);
    leaf[1] = upper;
    return 0;
}

int range_map_insert(struct range_map *m, struct range range, struct heapwire_error *err)
{
    if (!m->leaves.count) TRY(array_push(&m->leaves, err, (struct range_leaf){.high = UINT64_MAX}));
    seek(m, range.end - 1);
    if (m->leaves.items[m->found_leaf].count == LEAF_RANGES) {
        TRY(split_found_leaf(m, err));
        seek(m, range.end - 1);
    }
    struct range_leaf *leaf = &m->leaves.items[m->found_leaf];
    if (leaf->count == leaf->capacity) {
        uint32_t capacity = leaf->capacity ? leaf->capacity * 2 : 4;
        struct range *ranges = realloc(leaf->ranges, capacity * sizeof *ranges);
        if (!ranges) return error_no_memory(err);
        leaf->ranges = ranges;
        leaf->capacity = capacity;
    }
    struct range *place = &leaf->ranges[m->found_index];
    memmove(place + 1, place, (leaf->count++ - m->found_index) * sizeof *place);
    *place = range;
    return 0;
}

int range_map_clear(struct range_map *m, uint64_t start, uint64_t end, struct heapwire_error *err)
{
    while (range_map_find(m, start, end)) TRY(range_map_clear_found(m, start, end, err));
    return 0;
}

void range_pass(struct range *range, uint64_t *last_end, struct state_stream *s)
{
    range->start = *last_end + state_bounded(s, range->start - *last_end, UINT64_MAX - *last_end);
    *last_end = range->end = range->start + state_bounded(s, range->end - range->start, UINT64_MAX - range->start);
    STATE_PASS(s, range->id);
}

void range_map_pass(struct range_map *m, struct state_stream *s)
{
    uint64_t count = 0, last_end = 0;
    for (size_t i = 0; i < m->leaves.count; i++) count += m->leaves.items[i].count;
    STATE_PASS(s, count);
    RANGE_MAP_FOR_EACH (range, m) range_pass(&(struct range){range->start, range->end, .id = range->id}, &last_end, s);
    while (s->reads && count-- && state_is_sound(s)) {
        struct range range = {0};
        range_pass(&range, &last_end, s);
        if (state_check(s, range.start < range.end)) range_map_insert(m, range, &s->failure);
    }
}

uint64_t range_map_memory_bytes(const struct range_map *m)
{
    /* Only a map's one leaf can be smaller than the full size. */
    size_t leaf_ranges = m->leaves.count == 1 ? m->leaves.items[0].capacity : LEAF_RANGES;
    return m->leaves.count * (sizeof *m->leaves.items + leaf_ranges * sizeof(struct range));
}

void range_map_free(struct range_map *m)
{
    for (size_t i = 0; i < m->leaves.count; i++) free(m->leaves.items[i].ranges);
    free(m->leaves.items);
    *m = (struct range_map){0};
}
