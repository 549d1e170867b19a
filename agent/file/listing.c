#include "agent/file/listing.h"

enum { DIGIT_BITS = 10, DIGITS = 1 << DIGIT_BITS };

static struct listed *items_of(const struct page_buffer *buffer)
{
    return (struct listed *)buffer->bytes;
}

static size_t count_of(const struct page_buffer *buffer)
{
    return buffer->used_bytes / sizeof(struct listed);
}

/* By key, and stable. It passes over the bits in which no two keys differ. */
static bool radix_sort(struct page_buffer *buffer)
{
    struct page_buffer other = {0};
    if (!page_buffer_reserve(&other, buffer->used_bytes)) return false;
    other.used_bytes = buffer->used_bytes;
    size_t count = count_of(buffer);
    uint64_t differing = 0;
    for (size_t i = 1; i < count; i++) differing |= items_of(buffer)[i].key ^ items_of(buffer)[0].key;
    while (differing) {
        unsigned shift = bits_lowest(differing);
        differing &= ~((uint64_t)(DIGITS - 1) << shift);
        const struct listed *from = items_of(buffer);
        uint32_t starts[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++) starts[(from[i].key >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++) starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++) items_of(&other)[starts[(from[i].key >> shift) % DIGITS]++] = from[i];
        struct page_buffer sorted = other;
        other = *buffer;
        *buffer = sorted;
    }
    page_buffer_release(&other);
    return true;
}

static bool add(struct page_buffer *buffer, struct listed item)
{
    return page_buffer_append(buffer, &item, sizeof item);
}

/* Oldest first, and each once however many parts are left of it. */
static bool add_pool_blocks(struct page_buffer *blocks, const struct ledger *l)
{
    struct page_buffer parts = {0};
    bool has_room = true;
    for (const struct live_range *r = NULL; has_room && (r = ranges_next(&l->pools.blocks, r));)
        if (l->is_scanned[r->space % LIVE_POOLS]) has_room = add(&parts, (struct listed){r->id, (uintptr_t)r});
    has_room = has_room && radix_sort(&parts);
    const struct listed *all = items_of(&parts);
    for (size_t i = 0; has_room && i < count_of(&parts); i++) {
        const struct live_range *r = (const struct live_range *)(uintptr_t)all[i].value;
        if (!i || all[i].key != all[i - 1].key)
            has_room = add(blocks, LISTED_BLOCK(r->made_start, r->made_end - r->made_start, POOL));
    }
    page_buffer_release(&parts);
    return has_room;
}

/* After a gap, memory that seems to be spare may be in use. */
static bool add_spare(struct page_buffer *blocks, const struct ledger *l)
{
    for (const struct live_range *r = NULL; !l->has_gaps && (r = ranges_next(&l->pools.spare, r));)
        if (l->is_scanned[r->flags] && !add(blocks, LISTED_BLOCK(r->start, r->end - r->start, SPARE))) return false;
    return true;
}

static void put_holders_first(struct listed *blocks, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct listed block = blocks[i];
        size_t at = i;
        for (; at && blocks[at - 1].key == block.key && blocks[at - 1].value >> 2 < block.value >> 2; at--)
            blocks[at] = blocks[at - 1];
        blocks[at] = block;
    }
}

static bool make(struct listing *list, const struct ledger *l)
{
    size_t mappings_bytes = l->mappings.ranges.count * sizeof(struct listed);
    if (l->has_failed || l->heap.count > INT32_MAX || !page_buffer_reserve(&list->mappings, mappings_bytes) ||
        !page_buffer_reserve(&list->blocks, l->heap.count * sizeof(struct listed)))
        return false;
    live_mappings_list(&l->mappings, items_of(&list->mappings));
    list->mappings.used_bytes = mappings_bytes;
    list->blocks.used_bytes = live_heap_list(&l->heap, items_of(&list->blocks)) * sizeof(struct listed);
    if (!add_pool_blocks(&list->blocks, l) || !add_spare(&list->blocks, l) || !radix_sort(&list->blocks)) return false;
    if (l->scan_pools[0]) put_holders_first(items_of(&list->blocks), count_of(&list->blocks));
    return true;
}

void listing_next(struct listing *list, const struct ledger *l, Heapwire__SnapshotBlocks *out)
{
    if (!list->is_made) list->is_made = make(list, l);
    out->refused = out->last = !list->is_made;
    if (out->refused) return;

    const struct listed *blocks = items_of(&list->blocks), *mappings = items_of(&list->mappings);
    uint8_t *next = list->columns, *end = next + LISTING_COLUMN_BYTES;
    size_t i = list->given_block_count;
    for (; i < count_of(&list->blocks) && next < end; i++) {
        next = varint_put_small(next, blocks[i].key - (i ? blocks[i - 1].key : 0));
        next = varint_put_small(next, blocks[i].value);
    }
    list->given_block_count = i;
    out->blocks = (ProtobufCBinaryData){(size_t)(next - list->columns), list->columns};

    out->mappings.data = next;
    for (i = list->given_mapping_count; i < count_of(&list->mappings) && next < end; i++) {
        next = varint_put(next, mappings[i].key - (i ? mappings[i - 1].key + (mappings[i - 1].value >> 1) : 0));
        next = varint_put(next, mappings[i].value);
    }
    list->given_mapping_count = i;
    out->mappings.len = (size_t)(next - out->mappings.data);

    out->block_count = count_of(&list->blocks);
    out->lacks_blocks = l->misses_calls || l->has_gaps || l->heap.has_unmatched_frees;
    out->has_other_malloc = l->has_other_malloc;
    out->last = list->given_block_count == out->block_count && i == count_of(&list->mappings);
}

void listing_end(struct listing *list)
{
    page_buffer_release(&list->blocks);
    page_buffer_release(&list->mappings);
    list->given_block_count = list->given_mapping_count = 0;
    list->is_made = false;
}
