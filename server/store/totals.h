/* totals.h: the one place that says what a record counts for. Ingest and every query add up through it. */
#ifndef HEAPWIRE_SERVER_STORE_TOTALS_H
#define HEAPWIRE_SERVER_STORE_TOTALS_H

#include "server/store/block.h"

/* What an allocation, or some bytes of one, stand for. recorder.h and view_weigh() choose between the weight below and
 * sampling_weigh(). Variances add up as the figures do, and proto/estimate/estimate.h has their units. */
struct weight {
    uint64_t count, bytes, count_variance, bytes_variance;
};

static inline struct weight weight_exact(uint64_t size_bytes)
{
    return (struct weight){.count = 1, .bytes = size_bytes};
}

/* What one record adds to each figure. The last two wrap, since a free takes from them. */
struct tally {
    uint64_t allocation_count, allocated_bytes;
    uint64_t free_count, freed_bytes;
    uint64_t live_count, live_bytes;
};

/* It has no branch, because allocations and frees alternate at random. */
__attribute__((always_inline)) static inline struct tally tally_record(unsigned kind, struct weight w)
{
    uint64_t frees = kind & RECORD_FREE, allocates = !frees;
    uint64_t calls_free = frees & !(kind & RECORD_SUPERSEDED), takes_bytes = frees & !(kind & RECORD_LATE);
    return (struct tally){
        .allocation_count = allocates * w.count,
        .allocated_bytes = allocates * w.bytes,
        .free_count = calls_free * w.count,
        .freed_bytes = calls_free * w.bytes,
        .live_count = (allocates - (takes_bytes & !(kind & RECORD_LEAVES))) * w.count,
        .live_bytes = (allocates - takes_bytes) * w.bytes,
    };
}

static inline void tally_add(struct tally *sum, struct tally more)
{
    sum->allocation_count += more.allocation_count;
    sum->allocated_bytes += more.allocated_bytes;
    sum->free_count += more.free_count;
    sum->freed_bytes += more.freed_bytes;
    sum->live_count += more.live_count;
    sum->live_bytes += more.live_bytes;
}

/* What a record adds to the variance of each figure. */
static inline struct tally tally_variance(unsigned kind, struct weight w)
{
    return tally_record(kind, (struct weight){.count = w.count_variance, .bytes = w.bytes_variance});
}

/* A number for each of the four totals. */
struct per_total {
    uint64_t count, bytes, unfreed_count, unfreed_bytes;
};

static inline void per_total_add(struct per_total *sum, struct per_total more)
{
    sum->count += more.count;
    sum->bytes += more.bytes;
    sum->unfreed_count += more.unfreed_count;
    sum->unfreed_bytes += more.unfreed_bytes;
}

/* Of some allocations, or in the first two of some frees. */
struct totals {
    uint64_t count, bytes, unfreed_count, unfreed_bytes;
    struct per_total variance; /* 0 unless they are estimates. */
};

static inline void totals_add(struct totals *sum, struct totals more)
{
    sum->count += more.count;
    sum->bytes += more.bytes;
    sum->unfreed_count += more.unfreed_count;
    sum->unfreed_bytes += more.unfreed_bytes;
    per_total_add(&sum->variance, more.variance);
}

/* An allocation, apart from what becomes of it. */
static inline struct totals totals_of_allocation(struct weight w)
{
    return (struct totals){
        .count = w.count, .bytes = w.bytes, .variance = {.count = w.count_variance, .bytes = w.bytes_variance}};
}

/* Bytes of an allocation that are unfreed. Where they come in several parts, only one `counts` as the allocation. */
static inline struct totals totals_of_unfreed(struct weight w, bool counts)
{
    return (struct totals){.unfreed_count = counts * w.count,
                           .unfreed_bytes = w.bytes,
                           .variance = {.unfreed_count = counts * w.count_variance, .unfreed_bytes = w.bytes_variance}};
}

#endif
