/* sort.h: qsort() for an order that needs more than the two items. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_BASE_SORT_H
#define HEAPWIRE_TOOLS_ANALYSIS_BASE_SORT_H

#include <stddef.h>

typedef int sort_order_fn(const void *left, const void *right, void *context);

/* order must not sort anything itself. items may be NULL if count is 0. */
void sort_items(void *items, size_t count, size_t item_bytes, sort_order_fn *order, void *context);

#endif
