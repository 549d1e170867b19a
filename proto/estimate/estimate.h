/* estimate.h: how far a figure from a sample may lie from the truth, and when two figures differ by more than chance.
 * docs/sampling.md has the reasoning. An interval of 0 stands for an exact figure. Threads: any. */
#ifndef HEAPWIRE_PROTO_ESTIMATE_ESTIMATE_H
#define HEAPWIRE_PROTO_ESTIMATE_ESTIMATE_H

#include <stdint.h>

/* How far a figure scatters. Both are 0 if it is exact. */
struct noise {
    double variance; /* As the samples show it. */
    double step;     /* The most that one small block would have added, had it been sampled. */
};

/* A variance of bytes is kept as a whole number, of which this many make the square of the interval. */
enum { VARIANCE_UNITS = 1 << 16 };

struct noise noise_of_bytes(uint64_t interval_bytes, uint64_t variance_units);
struct noise noise_of_count(uint64_t interval_bytes, uint64_t variance);

/* The same from an answer, which has only the error. An error of 0 gives an exact figure. */
struct noise noise_from_bytes_error(uint64_t interval_bytes, uint64_t error_bytes);
struct noise noise_from_count_error(uint64_t interval_bytes, uint64_t error);

/* The most that the variance of so many bytes can be, in the units above. */
uint64_t noise_bound_variance(uint64_t interval_bytes, uint64_t size_bytes);

/* Half the width of a 95% interval. */
uint64_t noise_error(struct noise n);

/* Likewise for the highest of so many values that a curve has taken, of which luck has picked one that is too high. */
uint64_t noise_peak_error(struct noise n, double value_count);

/* Half the width of a 95% interval around the difference of two independent figures. */
uint64_t noise_difference_error(struct noise a, struct noise b);

/* By how much `higher` must exceed `lower` for that not to be chance. Of so many differences that are all chance, any
 * passes this in fewer than 1 of 100 tries. */
uint64_t noise_threshold(struct noise lower, struct noise higher, double test_count);

#endif
