/* coverage.h: the one account of what a session covers. Nothing else decides whether a session is complete, which
 * caveats it has, or when unfreed figures may be too high. docs/limits.md has the rules. */
#ifndef HEAPWIRE_SERVER_QUERY_VIEW_COVERAGE_H
#define HEAPWIRE_SERVER_QUERY_VIEW_COVERAGE_H

#include <stdbool.h>

#include "heapwire.pb-c.h"
#include "proto/base/array.h"

struct view;

struct coverage {
    ARRAY(char *) warnings, caveats;
    bool heap_frees_unseen;
};

/* Whether coverage_assess() will name stack frames. On a live session, load the contents and wait for the symbols
 * first. */
bool coverage_needs_names(const struct view *v);

/* Sets `complete`, `caveats`, `warnings`, `unfreed_uncertain`, `ending` and `wrapper_evidence` in v->session. */
int coverage_assess(struct view *v, struct heapwire_error *err);

/* Gives an answer the same, with `unfreed_uncertain` as it holds for those allocators (NULL for all) and times. */
int coverage_describe_answer(struct view *v, const bool *allocators, uint64_t from_ns, uint64_t to_ns,
                             Heapwire__Status *status, struct heapwire_error *err);

/* A query may add warnings of its own. */
__attribute__((format(printf, 3, 4))) int view_warn(struct view *v, struct heapwire_error *err, const char *format,
                                                    ...);
int view_warn_of_symbols(struct view *v, struct heapwire_error *err);

#endif
