/* totals.h: the one place that says what a record counts for. Ingest and every query add up through it. */
#ifndef HEAPWIRE_SERVER_STORE_TOTALS_H
#define HEAPWIRE_SERVER_STORE_TOTALS_H

#include "server/store/block.h"

/* What one record adds to each figure. The last two wrap, since a free takes from them. */
struct tally {
    uint64_t allocation_count, allocated_bytes;
    uint64_t free_count, freed_bytes;
    uint64_t live_count, live_bytes;
};

/* It has no branch, because allocations and frees alternate at random. */
__attribute__((always_inline)) static inline struct tally tally_record(unsigned kind, uint64_t size_bytes)
{
    uint64_t frees = kind & RECORD_FREE, allocates = !frees;
    uint64_t calls_free = frees & !(kind & RECORD_SUPERSEDED), takes_bytes = frees & !(kind & RECORD_LATE);
    return (struct tally){
        .allocation_count = allocates,
        .allocated_bytes = allocates * size_bytes,
        .free_count = calls_free,
        .freed_bytes = calls_free * size_bytes,
        .live_count = allocates - (takes_bytes & !(kind & RECORD_LEAVES)),
        .live_bytes = (allocates - takes_bytes) * size_bytes,
    };
}

/* Of some allocations, or in the first two of some frees. */
struct totals {
    uint64_t count, bytes, unfreed_count, unfreed_bytes;
};

static inline void totals_add(struct totals *sum, struct totals more)
{
    sum->count += more.count;
    sum->bytes += more.bytes;
    sum->unfreed_count += more.unfreed_count;
    sum->unfreed_bytes += more.unfreed_bytes;
}

/* An allocation, apart from what becomes of it. */
static inline struct totals totals_of_allocation(uint64_t size_bytes)
{
    struct tally t = tally_record(0, size_bytes);
    return (struct totals){.count = t.allocation_count, .bytes = t.allocated_bytes};
}

/* Bytes of an allocation that are unfreed. Where they come in several parts, only one `counts` as the allocation. */
static inline struct totals totals_of_unfreed(uint64_t size_bytes, bool counts)
{
    struct tally t = tally_record(0, size_bytes);
    return (struct totals){.unfreed_count = counts * t.live_count, .unfreed_bytes = t.live_bytes};
}

#endif
