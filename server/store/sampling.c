#include "server/store/sampling.h"

#include <math.h>

#include "proto/base/numbers.h"
#include "proto/wire/wire.h"

int sampling_read(struct store *s, struct sampling *out, struct heapwire_error *err)
{
    *out = (struct sampling){0};
    uint64_t note_count;
    TRY(store_select_number(s, STMT_COUNT_SAMPLED_NOTES, &note_count, err, NO_VALUES));
    if (!note_count) return 0;
    struct cursor c = store_query(s, STMT_SELECT_SAMPLING, err, NO_VALUES);
    if (cursor_next(&c)) *out = (struct sampling){cursor_number(&c, 0), cursor_number(&c, 1)};
    TRY(cursor_close(&c));
    if (out->interval_bytes && out->interval_bytes <= WIRE_MAX_SAMPLE_BYTES) return 0;
    return store_damaged(s, err, "it is sampled, but has no possible interval");
}

int sampling_write(struct store *s, struct sampling sampling, struct heapwire_error *err)
{
    if (!sampling.interval_bytes) return 0;
    TRY(store_run(s, STMT_INSERT_NOTE, err, VALUES(value_text("requires"), value_text("sampled"))));
    return store_run(s, STMT_INSERT_SAMPLING, err,
                     VALUES(value_number(sampling.interval_bytes), value_number(sampling.seed)));
}

struct weight sampling_weigh(const struct sampling *s, uint64_t id, uint64_t size_bytes)
{
    /* A block of more intervals than this is so rarely missed that a normal curve understates the harm when it is. */
    static const double LARGE_INTERVALS = 3.5;
    double interval = (double)s->interval_bytes, intervals = (double)size_bytes / interval;
    double others = 1 / expm1((double)max_u64(size_bytes, 1) / interval); /* Unsampled ones for each that is sampled. */
    /* Added before rounding down, this keeps whole numbers unbiased. */
    double fraction = (double)((s->seed + id * 0x9e3779b97f4a7c15U) >> 11) * 0x1p-53;
    uint64_t count = 1 + (uint64_t)(others + fraction);
    double variance = intervals * intervals * others * (1 + others) * fmax(intervals / LARGE_INTERVALS, 1);
    return (struct weight){.count = count,
                           .bytes = size_bytes + (uint64_t)((double)size_bytes * others + fraction),
                           .count_variance = count * (count - 1),
                           .bytes_variance = (uint64_t)(variance * VARIANCE_UNITS + 0.5)};
}

struct per_total sampling_errors(uint64_t interval_bytes, const struct totals *t)
{
    if (!interval_bytes) return (struct per_total){0};
    return (struct per_total){noise_error(noise_of_count(interval_bytes, t->variance.count)),
                              noise_error(noise_of_bytes(interval_bytes, t->variance.bytes)),
                              noise_error(noise_of_count(interval_bytes, t->variance.unfreed_count)),
                              noise_error(noise_of_bytes(interval_bytes, t->variance.unfreed_bytes))};
}

uint64_t sampling_peak_error(const struct sampling *s, const struct allocator *a, uint64_t variance)
{
    /* The curve has at most one summit more than it has frees. Those of large blocks bring no luck. */
    double summit_count = 1 + (double)(a->totals.variance.bytes - a->totals.variance.unfreed_bytes) / VARIANCE_UNITS;
    return noise_peak_error(noise_of_bytes(sampling_interval(s, a->kind), variance), summit_count);
}

uint64_t sampling_usage_error(const struct sampling *s, const struct allocator *a, uint64_t live_bytes)
{
    return sampling_peak_error(s, a,
                               min_u64(noise_bound_variance(s->interval_bytes, live_bytes), a->totals.variance.bytes));
}

int sampling_save_allocator(struct store *store, const struct sampling *s, size_t id, const struct allocator *a,
                            struct heapwire_error *err)
{
    if (!sampling_interval(s, a->kind)) return 0;
    struct per_total e = sampling_errors(s->interval_bytes, &a->totals), v = a->totals.variance;
    return store_run(store, STMT_PUT_ALLOCATOR_ERRORS, err,
                     VALUES(value_number(id), value_number(e.count), value_number(e.bytes),
                            value_number(e.unfreed_count), value_number(e.unfreed_bytes),
                            value_number(sampling_peak_error(s, a, a->peak_variance)), value_number(v.count),
                            value_number(v.bytes), value_number(v.unfreed_count), value_number(v.unfreed_bytes),
                            value_number(a->peak_variance)));
}

int sampling_read_allocators(struct store *store, struct allocator *allocators, size_t count,
                             struct heapwire_error *err)
{
    struct cursor c = store_query(store, STMT_SELECT_ALLOCATOR_VARIANCES, err, NO_VALUES);
    while (cursor_next(&c)) {
        uint64_t id = cursor_number(&c, 0);
        if (id >= count) {
            c.rc = store_damaged(store, err, "it has errors of an unknown allocator");
            break;
        }
        allocators[id].totals.variance =
            (struct per_total){cursor_number(&c, 1), cursor_number(&c, 2), cursor_number(&c, 3), cursor_number(&c, 4)};
        allocators[id].peak_variance = cursor_number(&c, 5);
    }
    return cursor_close(&c);
}
