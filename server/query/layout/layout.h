/* layout.h: where the live bytes of allocators lie at the horizon. It reads their records from the session's start. */
#ifndef HEAPWIRE_SERVER_QUERY_LAYOUT_LAYOUT_H
#define HEAPWIRE_SERVER_QUERY_LAYOUT_LAYOUT_H

#include "server/query/engine/replay.h"
#include "server/store/extents.h"

/* Adjoining live bytes of one allocation. One that is freed in part can have several pieces. */
struct piece {
    uint64_t start, end;
    uint32_t site;
    bool is_selected;
    bool counts; /* As the allocation. Exactly one of its pieces does, and only that one may be empty. */
};

struct layout {
    ARRAY(struct piece) pieces; /* By address, with the empty ones last. They overlap only where a free was missed. */
    struct extents used;        /* Up to the horizon, joined where less than a page lies between. */

    /* While it is being read, of an allocator whose blocks can be freed in parts. */
    ARRAY(uint64_t) ids; /* As `pieces`. */
    ARRAY(struct cut) cuts;
};

/* Points *out at a layout for each allocator, by id. Those that are `wanted` are filled, `heap` with all Windows heaps.
 * Pages of one call need not adjoin, but are taken to. Call layouts_free() even after a failure. */
int layouts_read(struct query *q, const bool *wanted, struct layout **out);
void layouts_free(const struct query *q, struct layout *layouts); /* Accepts NULL. */

/* The piece that has the address, or NULL. */
const struct piece *layout_find(const struct layout *l, uint64_t address);

#endif
