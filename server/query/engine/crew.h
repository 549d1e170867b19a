/* crew.h: spreads the items of a query's work over the processors. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_CREW_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_CREW_H

#include "server/query/engine/context.h"

enum { CREW_MAX_SIZE = 8 };

size_t crew_size(void);

/* `own` is the query as one worker has it, and `worker` is below crew_size(). It can read blocks and chunks, but must
 * not allocate from an arena, warn, or need a part of the view that has not been read. */
typedef int crew_fn(void *context, struct query *own, size_t worker, size_t item);

/* Works on each item from 0 to item_count, in no order, and stops early if one fails. The caller is a worker too, so it
 * works also where no thread can be had. */
int crew_run(struct query *q, size_t item_count, crew_fn *work, void *context);

#endif
