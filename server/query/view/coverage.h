/* coverage.h: the one account of what a session covers. Nothing else decides whether a session is complete, which
 * caveats it has, or when unfreed figures may be too high. docs/limits.md has the rules. */
#ifndef HEAPWIRE_SERVER_QUERY_VIEW_COVERAGE_H
#define HEAPWIRE_SERVER_QUERY_VIEW_COVERAGE_H

#include "server/query/engine/context.h"

/* Whether coverage_assess() will name frames. On a live session, load the contents and wait for the symbols first. */
bool coverage_needs_names(const struct view *v);

/* Sets `complete`, `caveats`, `warnings`, `unfreed_uncertain`, `ending` and `wrapper_evidence` in v->session. */
int coverage_assess(struct view *v, struct heapwire_error *err);

/* Gives an answer the same, with `unfreed_uncertain` as it holds for the selected allocations from `from_ns` on. */
int coverage_describe_answer(struct query *q, uint64_t from_ns, Heapwire__Status *status);

#endif
