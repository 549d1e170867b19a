/* block.h: the records of a session, and what the writer and the reader of a block of them must agree on.
 *
 * A record is an allocation, or one call's share in ending one allocation. A block can be decoded without any other.
 * docs/file-format.md describes the columns. */
#ifndef HEAPWIRE_SERVER_STORE_BLOCK_H
#define HEAPWIRE_SERVER_STORE_BLOCK_H

#include <stdbool.h>
#include <stdint.h>

enum { BLOCK_RECORDS = 1 << 14 }; /* The most that a block may have. */

/* A column of values has one byte for each, and is followed by its long twin. A value of BYTE_ESCAPE or more has that
 * byte, and the rest of it as a varint in the twin. That is quicker than varints alone, and packs tighter.
 *
 * Allocations and frees have columns of their own, since most scans need only the sites and sizes of allocations. */
enum block_column {
    COLUMN_EMPTY,   /* It tells the block from one of format 1, which has its kinds here. */
    COLUMN_THREADS, /* By lane. */
    COLUMN_SITES,
    COLUMN_SIZES = COLUMN_SITES + 2,
    COLUMN_LANES = COLUMN_SIZES + 2, /* Empty if there is only one. */
    COLUMN_TARGETS = COLUMN_LANES + 2,
    COLUMN_TIMES = COLUMN_TARGETS + 2,
    COLUMN_FREE_SITES = COLUMN_TIMES + 2,
    COLUMN_FREE_SIZES = COLUMN_FREE_SITES + 2,
    COLUMN_KINDS = COLUMN_FREE_SIZES + 2, /* A byte each, with no twin. */
    COLUMN_DETAILS,
    COLUMN_ADDRESSES,
    BLOCK_COLUMNS
};

enum { BYTE_ESCAPE = 255 };

/* The bits of a record's kind. */
enum {
    RECORD_FREE = 1,
    RECORD_REUSED = 2,     /* On an allocation: the address is the one predicted. */
    RECORD_PART = 2,       /* On a free: it took less than the allocation's whole size. */
    RECORD_LEAVES = 4,     /* It is not the one that ends the allocation. */
    RECORD_SUPERSEDED = 8, /* It is no call to free, but an allocation over these bytes. */
    RECORD_LATE = 16,      /* It is the call to free bytes that were superseded before, so it changes no live total. */
    RECORD_FAR = 32,       /* The allocation is in an earlier block. */
    RECORD_DETAIL = 128,   /* The detail is not 0. */
};

struct record {
    uint64_t id; /* The allocation, also on a free. */
    uint64_t size_bytes;
    uint64_t time_ns;
    uint64_t address; /* On a free, only with RECORD_PART. */
    uint64_t detail;  /* A custom allocator's user data, or a struct vm_call. */
    uint32_t site;    /* A free has its own. */
    uint32_t thread;
    uint8_t kind;
};

/* What the block's row in the directory says. */
struct block_info {
    uint64_t first_id, first_ns, last_ns;
    uint32_t record_count; /* At most BLOCK_RECORDS. The blob of a live session's last block may have more by now. */
    uint32_t allocation_count;
};

struct bounds {
    uint64_t min, max;
};

#define BOUNDS_OF_NOTHING ((struct bounds){UINT64_MAX, 0})

static inline bool bounds_hold(struct bounds b, uint64_t value)
{
    return value >= b.min && value <= b.max;
}

static inline bool bounds_meet(struct bounds a, struct bounds b)
{
    return a.min <= b.max && b.min <= a.max && a.min <= a.max && b.min <= b.max;
}

static inline bool bounds_cover(struct bounds outer, struct bounds inner)
{
    return inner.min >= outer.min && inner.max <= outer.max;
}

static inline void bounds_widen(struct bounds *b, uint64_t value)
{
    if (__builtin_expect(value < b->min, false)) b->min = value;
    if (__builtin_expect(value > b->max, false)) b->max = value;
}

/* What lets a scan pass a block over. */
struct block_bounds {
    struct bounds size_bytes;  /* Of its allocations. */
    struct bounds lifetime_ns; /* From one of those to a free in the same block. */
    struct bounds details;     /* Of its records that have one. */
    uint64_t threads;          /* The block_thread_bit() of each. */
};

static inline uint64_t block_thread_bit(uint64_t thread)
{
    return (uint64_t)1 << thread % 64;
}

/* Allocators hand out the block of a size class that was freed last, so a short stack per class predicts addresses. */
enum { PREDICTOR_CLASSES = 64, PREDICTOR_DEPTH = 8 };
struct predictor_class {
    uint64_t freed[PREDICTOR_DEPTH];
    uint64_t last_missed; /* Rotated. An address that was not predicted is stored as a difference from this. */
    uint64_t top;
};

static inline struct predictor_class *predictor_class(struct predictor_class *classes, uint64_t size_bytes)
{
    uint64_t index = (size_bytes + 7) >> 4;
    return &classes[index < PREDICTOR_CLASSES ? index : PREDICTOR_CLASSES - 1];
}

static inline void predictor_push(struct predictor_class *c, uint64_t address)
{
    c->freed[++c->top % PREDICTOR_DEPTH] = address;
}

/* A block numbers its threads as lanes, and predicts a record from the earlier ones of its lane. Those that are
 * LANE_STATES apart share a state. */
enum { LANE_STATES = 16 };
struct lane_state {
    uint64_t last_site; /* Of an allocation. */
    struct predictor_class classes[PREDICTOR_CLASSES];
};

/* Moves the low bits, which alignment nearly always leaves 0, out of the way of a difference. */
static inline uint64_t address_rotate(uint64_t address)
{
    return address >> 4 | address << 60;
}

static inline uint64_t address_unrotate(uint64_t rotated)
{
    return rotated << 4 | rotated >> 60;
}

/* What a block does to one allocator. A block's summary is these, as varints, for each allocator that it touches. */
enum {
    SUMMARY_ALLOCATOR,
    SUMMARY_ALLOCATIONS,
    SUMMARY_FREES,
    SUMMARY_END_BYTES,  /* Live after the block. */
    SUMMARY_PEAK_BYTES, /* The most that were live after one of its allocations, */
    SUMMARY_PEAK_TIME,  /* and how long after the block's first record that was first so. */
    SUMMARY_FIELDS
};

#endif
