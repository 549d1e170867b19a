/* inventory.h: a copy of what is live at the moment of a snapshot, in the order of addresses. A zeroed one is empty. */
#ifndef HEAPWIRE_SERVER_INGEST_SNAPSHOT_INVENTORY_H
#define HEAPWIRE_SERVER_INGEST_SNAPSHOT_INVENTORY_H

#include "server/ingest/model/model.h"
#include "server/ingest/snapshot/callers.h"

struct listed_mapping {
    uint64_t start, end;
    uint32_t stack; /* That committed it, or else that mapped it. */
    bool is_file, is_of_heap;
};

struct inventory {
    ARRAY(struct heap_block) blocks; /* One that holds others is before them. A pool's spare memory has the id 0. */
    ARRAY(struct listed_mapping) mappings;
    ARRAY(bool) is_judged; /* By allocator, for custom ones. */
    bool has_pools;
    bool is_borrowed;      /* `blocks` is the model's heap_list, and must not grow. */
    struct map left_bytes; /* By id, plus 1, of a pool's block that does not have all of its range. */
};

/* Whether a line of a list as in pool_list.h names the allocator. */
bool inventory_names_pool(const char *line, size_t length, const struct allocator *allocator);

/* With `trusts_frees`, it lists the spare memory of the pools too. With `is_last`, no further events are expected. */
int inventory_take_blocks(struct inventory *v, struct model *m, const char *pools, bool trusts_frees, bool is_last,
                          struct heapwire_error *err);

/* `callers` is NULL if the heap is the C library's, which maps nothing in sight of the hooks. */
int inventory_take_mappings(struct inventory *v, struct model *m, struct callers *callers, struct heapwire_error *err);

void inventory_free(struct inventory *v);

static inline Heapwire__SnapshotBlocks__Kind inventory_kind(const struct inventory *v, const struct recorder *r,
                                                            const struct heap_block *block)
{
    if (v->has_pools && !heap_block_id(block)) return HEAPWIRE__SNAPSHOT_BLOCKS__KIND__KIND_SPARE;
    return v->has_pools && v->is_judged.items[r->sites.items[block->site].allocator]
               ? HEAPWIRE__SNAPSHOT_BLOCKS__KIND__KIND_POOL
               : HEAPWIRE__SNAPSHOT_BLOCKS__KIND__KIND_HEAP;
}

#endif
