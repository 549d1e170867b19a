#include "server/ingest/model/heap_table.h"

#include "proto/base/numbers.h"
#include "proto/os/pages.h"

/* A small table is kept sparse for speed. A large one is kept dense, and grows in small steps, for memory. */
enum {
    BUCKET_BYTES = sizeof(struct heap_bucket),
    PAGE_BUCKETS = HUGE_PAGE_BYTES / BUCKET_BYTES,
    FIRST_BUCKETS = 256,
    SMALL_BUCKETS = PAGE_BUCKETS / 4,
    SPARSE_BUCKETS = 8 * PAGE_BUCKETS,
    GROWTH_DIVISOR = 4,
    MAX_BUCKETS = 100 << 20,
};

static uint64_t next_capacity(uint64_t capacity)
{
    if (capacity < SMALL_BUCKETS) return capacity ? capacity * 2 : FIRST_BUCKETS;
    if (capacity < PAGE_BUCKETS) return PAGE_BUCKETS;
    return capacity < SPARSE_BUCKETS ? capacity * 2
                                     : capacity + capacity / PAGE_BUCKETS / GROWTH_DIVISOR * PAGE_BUCKETS;
}

static uint64_t most_blocks(uint64_t capacity)
{
    return capacity <= SPARSE_BUCKETS ? capacity * 5 / 4 : capacity * 3;
}

/* Huge pages begin at a cache line anyway. */
static size_t size_of(uint64_t capacity)
{
    return (capacity + (capacity < PAGE_BUCKETS)) * BUCKET_BYTES;
}

static inline void move_slot(struct heap_bucket *to, const struct heap_bucket *from, size_t slot)
{
    size_t empty = bits_lowest(heap_empty_slots(to));
    to->lows |= heap_slot_mask(empty) & from->lows[slot];
    to->highs[empty] = from->highs[slot];
    to->sizes[empty] = from->sizes[slot];
    to->values[empty] = from->values[slot];
}

#define FOR_EACH_SLOT(slot, bucket)                                                                                    \
    for (size_t used_ = heap_empty_slots(bucket) ^ ((1U << HEAP_BUCKET_SLOTS) - 1), slot;                              \
         used_ && ((slot) = bits_lowest(used_), true); used_ &= used_ - 1)

/* For a caller that goes through the buckets in order, and is done with this one for good. */
static void leave_behind(const struct heap_table *t, size_t bucket)
{
    if ((bucket + 1) % PAGE_BUCKETS == 0) pages_discard(&t->buckets[bucket + 1 - PAGE_BUCKETS]);
}

int heap_table_grow(struct heap_table *t, struct heapwire_error *err)
{
    if (t->capacity > MAX_BUCKETS)
        return error_set(err, HEAPWIRE_ELIMIT, "the title has more than %d heap blocks live at once",
                         (int)most_blocks(MAX_BUCKETS));
    struct heap_table grown = *t;
    grown.capacity = next_capacity(t->capacity);
    grown.room = most_blocks(grown.capacity) - most_blocks(t->capacity);
    grown.pages = pages_alloc(size_of(grown.capacity));
    if (!grown.pages) return error_no_memory(err);
    grown.buckets = (struct heap_bucket *)((char *)grown.pages + (0 - (uintptr_t)grown.pages) % BUCKET_BYTES);
    for (size_t i = 0; i < t->capacity; leave_behind(t, i++)) {
        FOR_EACH_SLOT (slot, &t->buckets[i]) {
            struct heap_bucket *to = heap_home(&grown, heap_hash(heap_slot_key(&t->buckets[i], slot)));
            while (!heap_empty_slots(to)) to = heap_next_bucket(&grown, to);
            move_slot(to, &t->buckets[i], slot);
        }
    }
    pages_free(t->pages, size_of(t->capacity));
    *t = grown;
    return 0;
}

/* A block that was pushed past the hole moves back into it, so that no search stops short there. */
void heap_close_gap(struct heap_table *t, struct heap_bucket *hole)
{
    for (struct heap_bucket *b = heap_next_bucket(t, hole);; b = heap_next_bucket(t, b)) {
        bool was_full = !heap_empty_slots(b);
        FOR_EACH_SLOT (slot, b) {
            const struct heap_bucket *home = heap_home(t, heap_hash(heap_slot_key(b, slot)));
            if (hole < b ? home > hole && home <= b : home > hole || home <= b) continue;
            move_slot(hole, b, slot);
            b->lows &= ~heap_slot_mask(slot);
            hole = b;
            break;
        }
        if (!was_full) return;
    }
}

int heap_add_wide(struct heap_table *t, struct heap_block block, uint64_t *index, struct heapwire_error *err)
{
    *index = t->unused_wide ? t->unused_wide - 1 : t->wide.count;
    if (!t->unused_wide) return array_push(&t->wide, err, block);
    t->unused_wide = t->wide.items[*index].address;
    t->wide.items[*index] = block;
    return 0;
}

void heap_remove_wide(struct heap_table *t, uint64_t index)
{
    t->wide.items[index].address = t->unused_wide;
    t->unused_wide = index + 1;
}

int heap_table_init(struct heap_table *t, struct heapwire_error *err)
{
    *t = (struct heap_table){0};
    return heap_table_grow(t, err);
}

uint64_t heap_table_count(const struct heap_table *t)
{
    return most_blocks(t->capacity) - t->room;
}

uint64_t heap_table_memory_bytes(const struct heap_table *t)
{
    return size_of(t->capacity) + t->wide.count * sizeof *t->wide.items;
}

void heap_table_visit(const struct heap_table *t, live_block_fn *visit, void *context)
{
    for (size_t i = 0; i < t->capacity; i++)
        FOR_EACH_SLOT (slot, &t->buckets[i]) visit(context, heap_slot_get(t, &t->buckets[i], slot));
}

void heap_table_drain(struct heap_table *t, live_block_fn *visit, void *context)
{
    for (size_t i = 0; i < t->capacity; leave_behind(t, i++))
        FOR_EACH_SLOT (slot, &t->buckets[i]) visit(context, heap_slot_get(t, &t->buckets[i], slot));
}

uint64_t heap_table_visit_some(const struct heap_table *t, uint64_t from_hash, uint32_t bucket_count,
                               live_block_fn *visit, void *context)
{
    uint64_t end_hash = min_u64(from_hash + HEAP_HASH_END * bucket_count / t->capacity + 1, HEAP_HASH_END);
    struct heap_bucket *b = heap_home(t, (uint32_t)from_hash);
    size_t home_count = (size_t)(heap_home(t, (uint32_t)(end_hash - 1)) - b) + 1;
    for (size_t count = 1; count <= t->capacity; count++, b = heap_next_bucket(t, b)) {
        FOR_EACH_SLOT (slot, b)
            if (heap_hash(heap_slot_key(b, slot)) - from_hash < end_hash - from_hash)
                visit(context, heap_slot_get(t, b, slot));
        if (count >= home_count && heap_empty_slots(b)) break;
    }
    return end_hash;
}

void heap_table_free(struct heap_table *t)
{
    pages_free(t->pages, size_of(t->capacity));
    free(t->wide.items);
    *t = (struct heap_table){0};
}
