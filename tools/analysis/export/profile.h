/* profile.h: the totals per stack that an export is made from. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_EXPORT_PROFILE_H
#define HEAPWIRE_TOOLS_ANALYSIS_EXPORT_PROFILE_H

#include <stdbool.h>

#include "tools/analysis/session/stack_frames.h"

/* In the order of pprof's sample types. */
enum profile_value {
    PROFILE_ALLOCATION_COUNT,
    PROFILE_ALLOCATED_BYTES,
    PROFILE_UNFREED_COUNT,
    PROFILE_UNFREED_BYTES,
    PROFILE_VALUES
};

struct profile {
    const Heapwire__Session *session;
    const Heapwire__Response *answer; /* To an UnfreedQuery for all stacks. */
    struct stack_frames stack_frames;
    enum profile_value value;    /* The one to show, where a format has only one or starts with one. */
    bool has_several_allocators; /* Each is then the outermost frame of its stacks. */
    const char *description;     /* These three are for a format that has room for them. */
    char *const *warnings;
    size_t warning_count;
};

uint64_t profile_value(const Heapwire__Totals *totals, enum profile_value value);
uint64_t profile_error(const Heapwire__Totals *totals, enum profile_value value);

/* Of a stack: "heap" also for one Windows heap. */
const char *profile_allocator(const Heapwire__StackTotals *stack);

/* What the title calls the allocator, or "". */
const char *profile_allocator_name(const struct profile *p, const char *allocator);

#endif
