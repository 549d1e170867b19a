/* plot.h: bar charts over time, a few lines high, one above the other on a shared axis. */
#ifndef HEAPWIRE_TOOLS_CLI_WRITE_PLOT_H
#define HEAPWIRE_TOOLS_CLI_WRITE_PLOT_H

#include <stdint.h>

#include "tools/cli/write/terminal.h"

struct plot {
    const struct terminal *terminal;
    uint64_t from_ns, to_ns, bucket_ns;
    size_t bucket_count;
    size_t bar_count, buckets_per_bar, bar_columns;
};

/* How many bars there is room for. */
size_t plot_room(const struct terminal *t);

/* Where there are more buckets than room, a bar stands for several. Neither count nor length may be 0. */
struct plot plot_begin(const struct terminal *t, uint64_t from_ns, uint64_t to_ns, uint64_t bucket_ns,
                       size_t bucket_count);

struct plot_series {
    const char *label;
    enum plot_unit {
        PLOT_RATE,  /* Events, shown per second. */
        PLOT_COUNT, /* Added up within a bar. */
        PLOT_BYTES, /* Likewise. */
        PLOT_LEVEL, /* Bytes, of which a bar shows the highest. */
    } unit;
    enum style style;
    const uint64_t *values;
    size_t value_count;
};

/* The bars are scaled to the tallest, whose value stands beside them. Only zero has no bar. */
void plot_print_series(const struct plot *p, struct plot_series series, size_t lines);

void plot_print_axis(const struct plot *p);

#endif
