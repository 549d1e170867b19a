#include "server/symbols/common/ranges.h"

#include "proto/base/search.h"

#include "proto/base/array.h"

#include <stdlib.h>

bool ranges_add(struct ranges *r, uint64_t start, uint64_t end, uint32_t value)
{
    return start >= end || array_try_push(r, (struct range){.start = start, .end = end, .value = value});
}

static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    if (a->start != b->start) return a->start < b->start ? -1 : 1;
    if (a->end != b->end) return a->end > b->end ? -1 : 1;
    return (a->value > b->value) - (a->value < b->value);
}

/* Follows open_before from the range numbered link - 1 to the first that reaches past address. */
static uint32_t reaching(const struct ranges *r, uint32_t link, uint64_t address)
{
    while (link && r->items[link - 1].end <= address) link = r->items[link - 1].open_before;
    return link;
}

void ranges_sort(struct ranges *r)
{
    if (r->count) qsort(r->items, r->count, sizeof *r->items, compare_ranges);
    for (uint32_t i = 0; i < r->count; i++) r->items[i].open_before = reaching(r, i, r->items[i].start);
}

const struct range *ranges_find(const struct ranges *r, uint64_t address)
{
    size_t after;
    SEARCH(after, r->count, r->items[after].start <= address);
    uint32_t link = reaching(r, (uint32_t)after, address);
    return link ? &r->items[link - 1] : NULL;
}

const struct range *ranges_find_next(const struct ranges *r, const struct range *found, uint64_t address)
{
    uint32_t link = reaching(r, found->open_before, address);
    return link ? &r->items[link - 1] : NULL;
}

void ranges_free(struct ranges *r)
{
    free(r->items);
    *r = (struct ranges){0};
}
