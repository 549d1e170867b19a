/* margin.h: holds a figure against its limit, allowing for the error of an estimate. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_GATE_MARGIN_H
#define HEAPWIRE_TOOLS_ANALYSIS_GATE_MARGIN_H

#include "tools/analysis/gate/measure.h"

/* An exact figure is either over or within. An estimate may be neither. */
struct margin {
    uint64_t allowed; /* The most that the figure, or its growth, may be. */
    uint64_t error;   /* Of the figure, or of its growth. */
    bool is_over, is_within;
    uint64_t room;          /* If it is within: by how much at least. */
    uint64_t hidden_growth; /* If a growth is within only for want of proof: the most that it may be. Otherwise 0. */
};

struct margin margin_of(const struct limit *limit, const struct figure *f);

/* Says why a figure that is neither cannot be judged. The caller frees it. */
char *margin_reason(const struct limit *limit, const struct figure *f, struct margin m);

/* For one of so many game frames, any of which may be lucky. */
bool margin_frame_is_over(uint64_t value, struct noise noise, uint64_t allowed, uint64_t game_frame_count);

#endif
