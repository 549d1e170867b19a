/* batch.h: decodes the runs of an Events message and applies them to the model in the session's one order.
 * A zeroed batch is ready, and keeps its buffers from one message to the next. */
#ifndef HEAPWIRE_SERVER_INGEST_DECODE_BATCH_H
#define HEAPWIRE_SERVER_INGEST_DECODE_BATCH_H

#include "server/ingest/decode/run.h"

struct batch {
    ARRAY(struct run) runs;
    ARRAY(struct run *) queue; /* A binary heap by the time of the next event. */
    ARRAY(struct run *) tied;
    ARRAY(struct event) events;
    struct bytes columns;
};

/* After HEAPWIRE_EPROTO, the model holds the events before the bad one and is still sound. */
int batch_apply(struct batch *b, const Heapwire__Events *message, struct model *m, struct heapwire_error *err);

void batch_free(struct batch *b);

#endif
