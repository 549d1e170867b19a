/* exactness.h: refuses the questions that a sample of the heap cannot answer. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_EXACTNESS_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_EXACTNESS_H

#include "server/query/engine/context.h"

/* In a sampled session, fails with HEAPWIRE_ENOTFOUND and says that a sample cannot tell `what`. */
int query_need_exact_session(struct query *q, const char *what);

/* For what pools can still tell. If no allocator is named and there is a pool, this takes a sampled heap out of the
 * selection and warns. Otherwise it fails as above if that heap is selected. */
int query_need_exact_allocators(struct query *q, const char *what);

#endif
