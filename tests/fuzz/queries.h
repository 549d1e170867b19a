/* queries.h: asks a session every kind of question. */
#ifndef HEAPWIRE_TESTS_FUZZ_QUERIES_H
#define HEAPWIRE_TESTS_FUZZ_QUERIES_H

#include "server/query/query.h"

/* Each kind of query once, with options and a selection that follow from `choice`. Every page must survive packing.
 * Returns the first HEAPWIRE_EFAILED, since other failures only say that a question does not fit the session. */
int queries_ask_all(struct view *v, uint64_t choice, struct heapwire_error *err);

/* Requires that the totals kept during the capture agree with those worked out from its lists. */
void queries_check_totals(struct view *v);

#endif
