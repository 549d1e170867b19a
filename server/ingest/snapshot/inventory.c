#include "server/ingest/snapshot/inventory.h"

#include <string.h>

#include "proto/base/numbers.h"
#include "proto/wire/pool_list.h"

static const uint64_t MAX_BLOCK_BYTES = ((uint64_t)1 << HEAP_SIZE_BITS) - 1;

static bool is_word(const char *line, size_t length, const char *word)
{
    return word && strlen(word) == length && strncasecmp(line, word, length) == 0;
}

bool inventory_names_pool(const char *line, size_t length, const struct allocator *allocator)
{
    size_t prefix_length = strlen("custom:");
    if (allocator->kind != ALLOCATOR_CUSTOM) return false;
    if (pool_list_starts_with(line, length, "custom:") && pool_list_is_id(line + prefix_length, length - prefix_length))
        return strtoul(line + prefix_length, NULL, 10) == allocator->key;
    return is_word(line, length, "custom") || is_word(line, length, allocator->name);
}

static int choose_pools(struct inventory *v, const struct recorder *r, const char *pools, struct heapwire_error *err)
{
    TRY(array_extend(&v->is_judged, r->allocators.count, err));
    for (struct pool_list_reader list = pool_list_read(pools); pool_list_next(&list);)
        for (size_t i = 0; i < r->allocators.count; i++)
            if (inventory_names_pool(list.pool, list.length, &r->allocators.items[i].row))
                v->is_judged.items[i] = v->has_pools = true;
    return 0;
}

static void add_heap_block(void *inventory, struct live_block b)
{
    struct inventory *v = inventory;
    v->blocks.items[v->blocks.count++] = heap_block_make(b.address, b.left_bytes, b.id, b.site);
}

static int copy_heap(struct inventory *v, const struct model *m, struct heapwire_error *err)
{
    TRY(array_reserve(&v->blocks, heap_table_count(&m->heap) + m->listed_heap.count, err));
    heap_table_visit(&m->heap, add_heap_block, v);
    heap_list_visit(&m->listed_heap, add_heap_block, v);
    return 0;
}

static int borrow_heap(struct inventory *v, struct model *m, struct heapwire_error *err)
{
    TRY(heap_list_take(&m->listed_heap, &m->heap, err));
    v->is_borrowed = true;
    v->blocks.items = m->listed_heap.blocks;
    v->blocks.count = v->blocks.capacity = m->listed_heap.count;
    return 0;
}

static int add_pool_block(struct inventory *v, struct span span, uint64_t left_bytes, struct heapwire_error *err)
{
    uint64_t size_bytes = min_u64(span.end - span.address, MAX_BLOCK_BYTES);
    if (left_bytes != size_bytes) TRY(map_put(&v->left_bytes, span.ref.id, add_capped(left_bytes, 1), err));
    return array_push(&v->blocks, err, heap_block_make(span.address, size_bytes, span.ref.id, span.ref.site));
}

static int add_pool(struct inventory *v, const struct spans *s, struct heapwire_error *err)
{
    RANGE_MAP_FOR_EACH (r, &s->ranges)
        if (!r->split)
            TRY(add_pool_block(v, (struct span){{r->id, r->site}, r->start, r->end, 0}, r->end - r->start, err));
    for (const struct split *split = s->splits.items; split < array_end(&s->splits); split++)
        if (split->span.ref.id) TRY(add_pool_block(v, split->span, split->left_bytes, err));
    return 0;
}

/* What was allocated over spare memory, by anyone, is spare no more. What is older lies around it. */
static int take_from_spare(struct range_map *spare, uint64_t start, uint64_t end, uint64_t id,
                           struct heapwire_error *err)
{
    for (const struct range *found; start < end && (found = range_map_find(spare, start, end));) {
        uint64_t from = max_u64(start, found->start);
        start = min_u64(end, found->end);
        if (found->id <= id) TRY(range_map_clear_found(spare, from, start, err));
    }
    return 0;
}

static int find_spare(const struct inventory *v, const struct model *m, struct range_map *spare,
                      struct heapwire_error *err)
{
    for (size_t i = 0; i < m->pools.count; i++) {
        const struct spare_slots *s = &m->pools.items[i].spare;
        for (size_t j = 0; v->is_judged.items[i] && j < s->capacity; j++) {
            const struct heap_block *slot = &s->slots[j];
            struct range range = {slot->address, add_capped(slot->address, heap_block_size(slot)),
                                  .id = heap_block_id(slot)};
            if (range.start == range.end) continue;
            TRY(range_map_clear(spare, range.start, range.end, err));
            TRY(range_map_insert(spare, range, err));
        }
    }
    for (const struct heap_block *b = v->blocks.items; spare->leaves.count && b < array_end(&v->blocks); b++)
        TRY(take_from_spare(spare, b->address, add_capped(b->address, heap_block_size(b)), heap_block_id(b), err));
    for (size_t i = 0; spare->leaves.count && i < m->spans.count; i++)
        RANGE_MAP_FOR_EACH (r, &m->spans.items[i].ranges) TRY(take_from_spare(spare, r->start, r->end, r->id, err));
    return 0;
}

static int add_spare(struct inventory *v, const struct model *m, struct heapwire_error *err)
{
    struct range_map spare = {0};
    int rc = find_spare(v, m, &spare, err);
    RANGE_MAP_FOR_EACH (r, &spare)
        if (rc == 0) rc = array_push(&v->blocks, err, heap_block_make(r->start, r->end - r->start, 0, 0));
    range_map_free(&spare);
    return rc;
}

/* Of two with the same range, the older has the other in it. */
static int compare_at_one_address(const void *first, const void *second)
{
    uint64_t sizes[] = {heap_block_size(first), heap_block_size(second)};
    uint64_t ids[] = {heap_block_id(first) - 1, heap_block_id(second) - 1};
    return sizes[0] != sizes[1] ? (sizes[0] > sizes[1] ? -1 : 1) : (ids[0] > ids[1]) - (ids[0] < ids[1]);
}

int inventory_take_blocks(struct inventory *v, struct model *m, const char *pools, bool trusts_frees, bool is_last,
                          struct heapwire_error *err)
{
    TRY(choose_pools(v, &m->recorder, pools, err));
    TRY(is_last && !v->has_pools && !m->recorder.watches ? borrow_heap(v, m, err) : copy_heap(v, m, err));
    if (v->has_pools && trusts_frees) TRY(add_spare(v, m, err));
    for (size_t i = 0; i < m->spans.count; i++)
        if (v->is_judged.items[i]) TRY(add_pool(v, &m->spans.items[i], err));
    struct heap_block *all = v->blocks.items;
    radix_sort_blocks(all, v->blocks.count);
    for (size_t first = 0, end = 0; v->has_pools && first < v->blocks.count; first = end) {
        while (end < v->blocks.count && all[end].address == all[first].address) end++;
        if (end - first > 1) qsort(all + first, end - first, sizeof *all, compare_at_one_address);
    }
    return 0;
}

struct mapping_lister {
    struct inventory *v;
    struct model *m;
    struct callers *callers;
    struct map owners; /* By stack: 1, plus 1 for the heap. */
    struct heapwire_error *err;
};

static int describe(struct mapping_lister *l, const struct range *range, struct listed_mapping *out)
{
    *out = (struct listed_mapping){range->start, range->end, .stack = l->m->recorder.sites.items[range->site].stack};
    uint64_t owner = map_get(&l->m->pages.heap_stacks, out->stack) ? 2 : map_get(&l->owners, out->stack);
    out->is_of_heap = owner == 2;
    if (owner || !l->callers) return 0;
    TRY(callers_end_in_allocator(l->callers, out->stack, &out->is_of_heap, l->err));
    return map_put(&l->owners, out->stack, 1 + out->is_of_heap, l->err);
}

static int add_reservation(struct mapping_lister *l, const struct range *range)
{
    struct listed_mapping whole;
    TRY(describe(l, range, &whole));
    for (struct listed_mapping piece = whole; piece.start < whole.end; piece.start = piece.end) {
        const struct range *committed =
            range_map_find(&l->m->spans.items[ALLOCATOR_VIRTUAL].ranges, piece.start, whole.end);
        bool is_committed = committed && committed->start <= piece.start;
        piece.end = !committed ? whole.end : is_committed ? min_u64(committed->end, whole.end) : committed->start;
        piece.stack = is_committed ? l->m->recorder.sites.items[committed->site].stack : whole.stack;
        TRY(array_push(&l->v->mappings, l->err, piece));
    }
    return 0;
}

static int list_mappings(struct mapping_lister *l)
{
    RANGE_MAP_FOR_EACH (range, &l->m->spans.items[ALLOCATOR_RESERVED].ranges) TRY(add_reservation(l, range));
    RANGE_MAP_FOR_EACH (range, &l->m->spans.items[ALLOCATOR_MAPPED].ranges) {
        struct listed_mapping mapping;
        TRY(describe(l, range, &mapping));
        mapping.is_file = true;
        TRY(array_push(&l->v->mappings, l->err, mapping));
    }
    return 0;
}

static int compare_mappings(const void *first, const void *second)
{
    uint64_t a = ((const struct listed_mapping *)first)->start, b = ((const struct listed_mapping *)second)->start;
    return (a > b) - (a < b);
}

int inventory_take_mappings(struct inventory *v, struct model *m, struct callers *callers, struct heapwire_error *err)
{
    struct mapping_lister l = {v, m, callers, .err = err};
    int rc = list_mappings(&l);
    map_free(&l.owners);
    if (rc < 0 || !v->mappings.count) return rc;
    struct listed_mapping *all = v->mappings.items;
    qsort(all, v->mappings.count, sizeof *all, compare_mappings);
    /* On Windows, a view of a file can lie in a reservation. */
    for (size_t i = 1; i < v->mappings.count; i++) all[i - 1].end = min_u64(all[i - 1].end, all[i].start);
    return 0;
}

void inventory_free(struct inventory *v)
{
    if (!v->is_borrowed) free(v->blocks.items);
    free(v->mappings.items);
    free(v->is_judged.items);
    map_free(&v->left_bytes);
    *v = (struct inventory){0};
}
