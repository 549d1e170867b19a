/* allocators.h: decides which allocators of two sessions are the same. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_COMPARE_ALLOCATORS_H
#define HEAPWIRE_TOOLS_ANALYSIS_COMPARE_ALLOCATORS_H

#include "tools/analysis/compare/compare.h"

/* Starts zeroed. */
struct allocator_pairs {
    struct comparison *c;
    ARRAY(struct allocator_entry) entries[COMPARE_SIDES]; /* Sorted by id. */
};

/* Fills the comparison's list of allocators, but for their figures, from two answers to an UnfreedQuery. `before` may
 * be NULL. */
int allocators_pair(struct allocator_pairs *p, struct comparison *c, const Heapwire__Response *before,
                    const Heapwire__Response *after, struct heapwire_error *err);

/* The same for all the allocators that two sessions used. The list borrows from them. */
int allocators_pair_sessions(struct allocator_pairs *p, struct comparison *c, const Heapwire__Session *before,
                             const Heapwire__Session *after, struct heapwire_error *err);

/* NULL if there is none. A Windows heap's handle differs from run to run, so it has no entry beside `heap`. With
 * `or_whole`, it then finds that. */
struct compare_allocator *allocators_find(const struct allocator_pairs *p, enum compare_side side, const char *id,
                                          bool or_whole);

/* The allocator that a user means by an id: the later session's, or else the earlier one's. NULL if there is none. */
struct compare_allocator *allocators_find_meant(const struct allocator_pairs *p, const struct source *after,
                                                const char *id);

void allocators_release(struct allocator_pairs *p);

/* The CaptureKind bit of an allocator such as "heap" or "custom:7". A name that the title gave is a custom one's. */
uint32_t allocators_capture_kind(const char *allocator);

#endif
