#include "tools/analysis/compare/chance.h"

#include <string.h>

struct noise chance_noise(const struct compare_totals *t, enum compare_side side, enum compare_value value)
{
    bool is_size = value == COMPARE_UNFREED_BYTES || value == COMPARE_ALLOCATED_BYTES;
    struct noise n = (is_size ? noise_of_bytes : noise_of_count)(t->interval_bytes[side], 0);
    n.variance = t->variance[side][value];
    return n;
}

struct noise chance_peak_noise(const struct compare_allocator *a, enum compare_side side)
{
    return noise_from_bytes_error(a->totals.interval_bytes[side], a->peak_error[side]);
}

uint64_t chance_change_error(const struct compare_totals *t, enum compare_value value)
{
    return noise_difference_error(chance_noise(t, COMPARE_BEFORE, value), chance_noise(t, COMPARE_AFTER, value));
}

uint64_t chance_peak_change_error(const struct compare_allocator *a)
{
    return noise_difference_error(chance_peak_noise(a, COMPARE_BEFORE), chance_peak_noise(a, COMPARE_AFTER));
}

static bool differ(uint64_t a, struct noise a_noise, uint64_t b, struct noise b_noise, size_t row_count)
{
    double test_count = (double)row_count * COMPARE_VALUES;
    if (a == b) return false;
    return a < b ? b - a > noise_threshold(a_noise, b_noise, test_count)
                 : a - b > noise_threshold(b_noise, a_noise, test_count);
}

bool chance_is_change(const struct compare_totals *t, enum compare_value value, size_t row_count)
{
    return differ(t->of[COMPARE_BEFORE][value], chance_noise(t, COMPARE_BEFORE, value), t->of[COMPARE_AFTER][value],
                  chance_noise(t, COMPARE_AFTER, value), row_count);
}

bool chance_is_any_change(const struct compare_totals *t, size_t row_count)
{
    if (!compare_is_sampled(t)) return memcmp(t->of[COMPARE_BEFORE], t->of[COMPARE_AFTER], sizeof *t->of) != 0;
    for (int value = 0; value < COMPARE_VALUES; value++)
        if (chance_is_change(t, value, row_count)) return true;
    return false;
}

bool chance_is_peak_change(const struct compare_allocator *a)
{
    return differ(a->peak_bytes[COMPARE_BEFORE], chance_peak_noise(a, COMPARE_BEFORE), a->peak_bytes[COMPARE_AFTER],
                  chance_peak_noise(a, COMPARE_AFTER), 1);
}

Heapwire__Totals chance_totals(const struct compare_totals *t, enum compare_side side)
{
    Heapwire__Totals out = HEAPWIRE__TOTALS__INIT;
    out.unfreed_bytes = t->of[side][COMPARE_UNFREED_BYTES];
    out.allocated_bytes = t->of[side][COMPARE_ALLOCATED_BYTES];
    out.allocation_count = t->of[side][COMPARE_ALLOCATION_COUNT];
    out.unfreed_count = t->of[side][COMPARE_UNFREED_COUNT];
    if (!t->interval_bytes[side]) return out;
    out.unfreed_bytes_error = noise_error(chance_noise(t, side, COMPARE_UNFREED_BYTES));
    out.allocated_bytes_error = noise_error(chance_noise(t, side, COMPARE_ALLOCATED_BYTES));
    out.allocation_count_error = noise_error(chance_noise(t, side, COMPARE_ALLOCATION_COUNT));
    out.unfreed_count_error = noise_error(chance_noise(t, side, COMPARE_UNFREED_COUNT));
    return out;
}

void chance_set_totals(struct compare_totals *t, enum compare_side side, const Heapwire__Totals *given)
{
    t->of[side][COMPARE_UNFREED_BYTES] = given->unfreed_bytes;
    t->of[side][COMPARE_ALLOCATED_BYTES] = given->allocated_bytes;
    t->of[side][COMPARE_ALLOCATION_COUNT] = given->allocation_count;
    t->of[side][COMPARE_UNFREED_COUNT] = given->unfreed_count;
    uint64_t interval = t->interval_bytes[side];
    if (!interval) return;
    float *variance = t->variance[side];
    variance[COMPARE_UNFREED_BYTES] = (float)noise_from_bytes_error(interval, given->unfreed_bytes_error).variance;
    variance[COMPARE_ALLOCATED_BYTES] = (float)noise_from_bytes_error(interval, given->allocated_bytes_error).variance;
    variance[COMPARE_ALLOCATION_COUNT] =
        (float)noise_from_count_error(interval, given->allocation_count_error).variance;
    variance[COMPARE_UNFREED_COUNT] = (float)noise_from_count_error(interval, given->unfreed_count_error).variance;
}
