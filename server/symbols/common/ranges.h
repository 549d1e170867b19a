/* ranges.h: a sorted table of address ranges, which may nest or overlap. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_COMMON_RANGES_H
#define HEAPWIRE_SERVER_SYMBOLS_COMMON_RANGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct range {
    uint64_t start, end; /* end is the first address past the range. */
    uint32_t value;
    uint32_t open_before; /* 1 + the index of the last earlier range that reaches past start, or 0. */
};

/* Zeroed is empty. */
struct ranges {
    struct range *items;
    size_t count, capacity;
};

/* Ignores an empty range. False if memory ran out. */
bool ranges_add(struct ranges *r, uint64_t start, uint64_t end, uint32_t value);

/* Orders by start, then the widest first, then by value. Call it between adding and finding. */
void ranges_sort(struct ranges *r);

/* The last range that covers address, and the one before a given one that does. NULL if there is none. */
const struct range *ranges_find(const struct ranges *r, uint64_t address);
const struct range *ranges_find_next(const struct ranges *r, const struct range *found, uint64_t address);

void ranges_free(struct ranges *r);

#endif
