/* heap_table.h: the live heap blocks by address, at 16 bytes each.
 *
 * A bucket is one cache line with four blocks, which are searched at once. If it is full, the search goes on in the
 * next. A block with an odd or very high address, a large size or a very high id is *wide*: its slot only leads to it.
 * Buckets are in the order of their hashes, so growing gives the old pages back as it fills the new ones. */
#ifndef HEAPWIRE_SERVER_INGEST_MODEL_HEAP_TABLE_H
#define HEAPWIRE_SERVER_INGEST_MODEL_HEAP_TABLE_H

#include "proto/wire/varint.h"
#include "server/ingest/model/heap_block.h"
#include "server/store/lists.h"
#include "server/store/survivors.h"

enum { HEAP_BUCKET_SLOTS = 4, HEAP_ADDRESS_BITS = 48, HEAP_SITE_BITS = 26, HEAP_WIDE = UINT16_MAX };
_Static_assert(MAX_SITES <= 1 << HEAP_SITE_BITS, "every site fits a slot");

typedef int32_t heap_lanes __attribute__((vector_size(HEAP_BUCKET_SLOTS * sizeof(int32_t))));

struct heap_bucket {
    heap_lanes lows;                    /* The low half of each address with bit 0 set, or 0 in an empty slot. */
    uint16_t highs[HEAP_BUCKET_SLOTS];  /* The address's next 16 bits. */
    uint16_t sizes[HEAP_BUCKET_SLOTS];  /* Or HEAP_WIDE. */
    uint64_t values[HEAP_BUCKET_SLOTS]; /* The id above the site, or the index of a wide block. */
};

struct heap_table {
    struct heap_bucket *buckets;
    uint64_t capacity, room; /* In buckets, and in blocks. It must grow when room is 0. */
    void *pages;
    ARRAY(struct heap_block) wide;
    uint64_t unused_wide; /* An index plus 1, or 0. The next is in that entry's address. */
};

/* A block's slot, or the empty one where it would go. Any change to the table makes it void. */
struct heap_place {
    struct heap_bucket *bucket;
    size_t slot;
    bool is_live;
};

int heap_table_init(struct heap_table *t, struct heapwire_error *err); /* Free it even after a failure. */
void heap_table_free(struct heap_table *t);
uint64_t heap_table_count(const struct heap_table *t);
uint64_t heap_table_memory_bytes(const struct heap_table *t);

void heap_table_visit(const struct heap_table *t, live_block_fn *visit, void *context);

/* Gives its memory back on the way, which leaves the table fit only to be freed. */
void heap_table_drain(struct heap_table *t, live_block_fn *visit, void *context);

/* Visits the blocks of about so many buckets, from a hash on, and returns the hash to go on from. A block that stays in
 * the table is visited once between 0 and HEAP_HASH_END, however the table changes between the calls. */
#define HEAP_HASH_END (UINT64_C(1) << 32)
uint64_t heap_table_visit_some(const struct heap_table *t, uint64_t from_hash, uint32_t bucket_count,
                               live_block_fn *visit, void *context);

/* The rare paths of the calls below. */
int heap_table_grow(struct heap_table *t, struct heapwire_error *err);
int heap_add_wide(struct heap_table *t, struct heap_block block, uint64_t *index, struct heapwire_error *err);
void heap_remove_wide(struct heap_table *t, uint64_t index);
void heap_close_gap(struct heap_table *t, struct heap_bucket *hole);

static inline struct live_block heap_block_as_live(const struct heap_block *b)
{
    return (struct live_block){heap_block_id(b), b->address, heap_block_size(b), b->site};
}

/* It goes by the bits that a slot has. */
static inline uint32_t heap_hash(uint64_t address)
{
    return heap_mix((address | 1) << (64 - HEAP_ADDRESS_BITS));
}

static inline struct heap_bucket *heap_home(const struct heap_table *t, uint32_t hash)
{
    return &t->buckets[hash * t->capacity >> 32];
}

static inline struct heap_bucket *heap_next_bucket(const struct heap_table *t, struct heap_bucket *b)
{
    return b + 1 == t->buckets + t->capacity ? t->buckets : b + 1;
}

/* A bit for each slot that has this in `lows`. */
static inline unsigned heap_slots_with(const struct heap_bucket *b, int32_t low)
{
    heap_lanes same = b->lows == low;
#ifdef __SSE__
    typedef float float_lanes __attribute__((vector_size(sizeof same)));
    return (unsigned)__builtin_ia32_movmskps((float_lanes)same);
#else
    return (same[0] & 1U) | (same[1] & 2U) | (same[2] & 4U) | (same[3] & 8U);
#endif
}

static inline unsigned heap_empty_slots(const struct heap_bucket *b)
{
    return heap_slots_with(b, 0);
}

/* `lows` is written whole, since the next search may well be for the same block, and would wait for a part. */
static inline heap_lanes heap_slot_mask(size_t slot)
{
    static const heap_lanes masks[HEAP_BUCKET_SLOTS] = {{-1, 0, 0, 0}, {0, -1, 0, 0}, {0, 0, -1, 0}, {0, 0, 0, -1}};
    return masks[slot];
}

static inline uint64_t heap_slot_key(const struct heap_bucket *b, size_t slot)
{
    return (uint64_t)b->highs[slot] << 32 | (uint32_t)b->lows[slot];
}

__attribute__((always_inline)) static inline struct live_block heap_slot_get(const struct heap_table *t,
                                                                             const struct heap_bucket *b, size_t slot)
{
    uint64_t value = b->values[slot];
    if (__builtin_expect(b->sizes[slot] != HEAP_WIDE, true))
        return (struct live_block){value >> HEAP_SITE_BITS, heap_slot_key(b, slot) - 1, b->sizes[slot],
                                   value & ((1U << HEAP_SITE_BITS) - 1)};
    return heap_block_as_live(&t->wide.items[value]);
}

__attribute__((always_inline)) static inline struct heap_place heap_find(const struct heap_table *t, uint32_t hash,
                                                                         uint64_t address)
{
    for (struct heap_bucket *b = heap_home(t, hash);; b = heap_next_bucket(t, b)) {
        for (unsigned alike = heap_slots_with(b, (int32_t)(address | 1)); alike; alike &= alike - 1)
            if (__builtin_expect(heap_slot_get(t, b, bits_lowest(alike)).address == address, true))
                return (struct heap_place){b, bits_lowest(alike), true};
        if (__builtin_expect(heap_empty_slots(b) != 0, true))
            return (struct heap_place){b, bits_lowest(heap_empty_slots(b)), false};
    }
}

/* Call it before heap_find(), for a block that is to be added. */
static inline int heap_make_room(struct heap_table *t, struct heapwire_error *err)
{
    return __builtin_expect(t->room != 0, true) ? 0 : heap_table_grow(t, err);
}

/* The place must be empty, the id below 2^HEAP_ID_BITS and the size below 2^HEAP_SIZE_BITS. */
__attribute__((always_inline)) static inline int heap_put(struct heap_table *t, struct heap_place at,
                                                          struct live_block block, struct heapwire_error *err)
{
    uint64_t value = block.id << HEAP_SITE_BITS | block.site, size_bytes = block.left_bytes;
    uint64_t misfits = block.address & (UINT64_MAX << HEAP_ADDRESS_BITS | 1);
    if (__builtin_expect(misfits || block.id >> (64 - HEAP_SITE_BITS) || size_bytes >= HEAP_WIDE, false)) {
        uint64_t index;
        TRY(heap_add_wide(t, heap_block_make(block.address, size_bytes, block.id, block.site), &index, err));
        value = index;
        size_bytes = HEAP_WIDE;
    }
    at.bucket->lows |= heap_slot_mask(at.slot) & (int32_t)(block.address | 1);
    at.bucket->highs[at.slot] = (uint16_t)(block.address >> 32);
    at.bucket->sizes[at.slot] = (uint16_t)size_bytes;
    at.bucket->values[at.slot] = value;
    t->room--;
    return 0;
}

/* Removes the block at a place that is live, and returns it. */
__attribute__((always_inline)) static inline struct live_block heap_take(struct heap_table *t, struct heap_place at)
{
    struct live_block block = heap_slot_get(t, at.bucket, at.slot);
    if (__builtin_expect(at.bucket->sizes[at.slot] == HEAP_WIDE, false))
        heap_remove_wide(t, at.bucket->values[at.slot]);
    bool was_full = !heap_empty_slots(at.bucket);
    at.bucket->lows &= ~heap_slot_mask(at.slot);
    t->room++;
    if (__builtin_expect(was_full, false)) heap_close_gap(t, at.bucket);
    return block;
}

#endif
