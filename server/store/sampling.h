/* sampling.h: what a heap allocation stands for in a session that has only a sample of them. */
#ifndef HEAPWIRE_SERVER_STORE_SAMPLING_H
#define HEAPWIRE_SERVER_STORE_SAMPLING_H

#include "proto/estimate/estimate.h"
#include "server/store/allocator.h"
#include "server/store/store.h"

/* The row of the table `sampling`. All 0 in an exact session. */
struct sampling {
    uint64_t interval_bytes, seed;
};

int sampling_read(struct store *s, struct sampling *out, struct heapwire_error *err);
int sampling_write(struct store *s, struct sampling sampling, struct heapwire_error *err); /* Nothing if exact. */

/* The interval at which allocators of this kind are sampled, or 0. */
static inline uint64_t sampling_interval(const struct sampling *s, enum allocator_kind kind)
{
    return kind == ALLOCATOR_HEAP || kind == ALLOCATOR_HEAP_HANDLE ? s->interval_bytes : 0;
}

/* Of a sampled allocation, and so of its free: a heap block is freed whole. */
__attribute__((pure)) struct weight sampling_weigh(const struct sampling *s, uint64_t id, uint64_t size_bytes);

/* Half the width of a 95% interval around each of the totals. */
struct per_total sampling_errors(uint64_t interval_bytes, const struct totals *t);

/* Likewise around a peak of the allocator's live bytes, or of some of them, whose variance is given. */
uint64_t sampling_peak_error(const struct sampling *s, const struct allocator *a, uint64_t variance);

/* The same where the variance is not known. It is then taken to be the most that it can be. */
uint64_t sampling_usage_error(const struct sampling *s, const struct allocator *a, uint64_t live_bytes);

/* Write an allocator's row of `allocator_errors` if it is sampled, and read all rows into allocators[id]. */
int sampling_save_allocator(struct store *store, const struct sampling *s, size_t id, const struct allocator *a,
                            struct heapwire_error *err);
int sampling_read_allocators(struct store *store, struct allocator *allocators, size_t count,
                             struct heapwire_error *err);

#endif
