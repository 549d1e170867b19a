#include "proto/estimate/estimate.h"

#include <math.h>

static const double Z_95 = 1.96, FALSE_ALARM_RATE = 0.01, MISS_RATE = 0.05;

/* A count's error allows for unseen blocks as small as this. */
enum { SMALL_BLOCK_BYTES = 8 };

static uint64_t whole(double value)
{
    return value < 0x1p63 ? (uint64_t)ceil(value) : (uint64_t)1 << 63;
}

struct noise noise_of_bytes(uint64_t interval_bytes, uint64_t variance_units)
{
    double step = (double)interval_bytes;
    return (struct noise){(double)variance_units / VARIANCE_UNITS * step * step, step};
}

struct noise noise_of_count(uint64_t interval_bytes, uint64_t variance)
{
    if (!interval_bytes) return (struct noise){0};
    return (struct noise){(double)variance, ceil((double)interval_bytes / SMALL_BLOCK_BYTES)};
}

/* If the truth is higher by d, the samples have missed a variance of up to d * step. So d is z standard deviations
 * where d * d = z * z * (variance + d * step). With no sample at all that is still z * z steps. */
static double reach(struct noise n, double z)
{
    double half = z * z * n.step / 2;
    return half + sqrt(half * half + z * z * n.variance);
}

static struct noise undo_error(double step, uint64_t error)
{
    double e = (double)error - 0.5; /* It was rounded up. */
    return error ? (struct noise){fmax(e * e / (Z_95 * Z_95) - e * step, 0), step} : (struct noise){0};
}

struct noise noise_from_bytes_error(uint64_t interval_bytes, uint64_t error_bytes)
{
    return undo_error(noise_of_bytes(interval_bytes, 0).step, error_bytes);
}

struct noise noise_from_count_error(uint64_t interval_bytes, uint64_t error)
{
    return undo_error(noise_of_count(interval_bytes, 0).step, error);
}

uint64_t noise_bound_variance(uint64_t interval_bytes, uint64_t size_bytes)
{
    return interval_bytes ? whole((double)size_bytes / (double)interval_bytes * VARIANCE_UNITS) : 0;
}

/* How many standard deviations a normal variable lies from its mean, on either side, with this probability. */
static double deviations(double probability)
{
    double low = 0, high = 16;
    for (int i = 0; i < 20; i++) {
        double middle = (low + high) / 2;
        *(erfc(middle / sqrt(2)) > probability ? &low : &high) = middle;
    }
    return high;
}

uint64_t noise_error(struct noise n)
{
    return whole(reach(n, Z_95));
}

uint64_t noise_peak_error(struct noise n, double value_count)
{
    if (n.step == 0) return 0;
    /* Luck only raises a peak, and the variance of a figure that is too high is not too low. */
    return whole(fmax(reach(n, Z_95), deviations(MISS_RATE / fmax(value_count, 1)) * sqrt(n.variance)));
}

uint64_t noise_difference_error(struct noise a, struct noise b)
{
    return noise_error((struct noise){a.variance + b.variance, fmax(a.step, b.step)});
}

uint64_t noise_threshold(struct noise lower, struct noise higher, double test_count)
{
    if (lower.step == 0 && higher.step == 0) return 0;
    struct noise both = {lower.variance + higher.variance, lower.step};
    /* Large blocks have next to no variance, and rounding alone would then make a difference. */
    return whole(fmax(reach(both, deviations(FALSE_ALARM_RATE / fmax(test_count, 1))), higher.step));
}
