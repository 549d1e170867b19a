#include "tools/analysis/base/sort.h"

#include <stdlib.h>

static _Thread_local sort_order_fn *current_order;
static _Thread_local void *current_context;

static int compare(const void *left, const void *right)
{
    return current_order(left, right, current_context);
}

void sort_items(void *items, size_t count, size_t item_bytes, sort_order_fn *order, void *context)
{
    current_order = order;
    current_context = context;
    if (count) qsort(items, count, item_bytes, compare);
}
