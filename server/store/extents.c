#include "server/store/extents.h"

#include <stdbool.h>

#include "proto/base/numbers.h"
#include "proto/base/search.h"

static int by_start(const void *left, const void *right)
{
    return compare_u64(((const struct extent *)left)->start, ((const struct extent *)right)->start);
}

/* Extends `e` over a block that starts within it or just after it. */
static bool absorb(struct extent *e, struct extent block, uint64_t join_bytes)
{
    if (block.start < e->start || (block.start > e->end && block.start - e->end >= join_bytes)) return false;
    e->end = max_u64(e->end, block.end);
    return true;
}

void extents_settle(struct extents *e, uint64_t join_bytes)
{
    if (e->count) qsort(e->items, e->count, sizeof *e->items, by_start);
    size_t count = 0;
    for (size_t i = 0; i < e->count; i++)
        if (!count || !absorb(&e->items[count - 1], e->items[i], join_bytes)) e->items[count++] = e->items[i];
    e->count = e->settled_count = count;
}

/* How many of the settled ones start at or before the address. */
static size_t count_up_to(const struct extents *e, uint64_t address)
{
    size_t count;
    SEARCH(count, e->settled_count, e->items[count].start <= address);
    return count;
}

int extents_add(struct extents *e, struct extent block, uint64_t join_bytes, struct heapwire_error *err)
{
    enum { LEAST_UNSETTLED = 64 };
    /* An extent may grow into the next here. The starts stay in order, and settling joins the two. */
    size_t count = count_up_to(e, block.start);
    if (count && absorb(&e->items[count - 1], block, join_bytes)) return 0;
    TRY(array_push(e, err, block));
    if (e->count >= 2 * e->settled_count + LEAST_UNSETTLED) extents_settle(e, join_bytes);
    return 0;
}

struct extent extents_find(const struct extents *e, uint64_t address)
{
    return e->items[count_up_to(e, address) - 1];
}
