/* hold.h: measures how long a live query keeps others out of a capture. */
#ifndef HEAPWIRE_TOOLS_DEV_BENCH_REPLAY_HOLD_H
#define HEAPWIRE_TOOLS_DEV_BENCH_REPLAY_HOLD_H

#include "server/ingest/capture.h"

/* Another thread makes a view as a query does. This one takes the capture's lock over and over meanwhile, and gives
 * its longest wait. */
int hold_measure(struct capture *c, double *longest_s, struct heapwire_error *err);

#endif
