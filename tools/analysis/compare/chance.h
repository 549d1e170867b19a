/* chance.h: tells a change from the noise of sampling. All of it holds for exact figures too, which have no noise. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_COMPARE_CHANCE_H
#define HEAPWIRE_TOOLS_ANALYSIS_COMPARE_CHANCE_H

#include "tools/analysis/compare/compare.h"

struct noise chance_noise(const struct compare_totals *t, enum compare_side side, enum compare_value value);
struct noise chance_peak_noise(const struct compare_allocator *a, enum compare_side side);

/* Half the width of a 95% interval around the change. */
uint64_t chance_change_error(const struct compare_totals *t, enum compare_value value);
uint64_t chance_peak_change_error(const struct compare_allocator *a);

/* Whether a figure has changed by more than chance, in one of row_count rows that are all looked at. */
bool chance_is_change(const struct compare_totals *t, enum compare_value value, size_t row_count);
bool chance_is_any_change(const struct compare_totals *t, size_t row_count);
bool chance_is_peak_change(const struct compare_allocator *a);

/* One side as an answer would have it, with its errors. */
Heapwire__Totals chance_totals(const struct compare_totals *t, enum compare_side side);

/* The reverse, for a side whose interval is set. */
void chance_set_totals(struct compare_totals *t, enum compare_side side, const Heapwire__Totals *given);

#endif
