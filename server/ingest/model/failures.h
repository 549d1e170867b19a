/* failures.h: counts a title's failed allocations, and stores as many as help. A title may fail in a loop, so past the
 * first few of an allocator and stack, each flush stores only the latest. A zeroed one is empty. */
#ifndef HEAPWIRE_SERVER_INGEST_MODEL_FAILURES_H
#define HEAPWIRE_SERVER_INGEST_MODEL_FAILURES_H

#include "server/ingest/model/event.h"
#include "server/ingest/state/state.h"
#include "server/ingest/write/recorder.h"

struct failure {
    struct moment at;
    struct site site;
    uint32_t thread;
    uint64_t number, repeat, size_bytes;
    bool unsaved;
};

struct failures {
    uint64_t count;
    ARRAY(struct failure) latest; /* Of each allocator and stack. */
    struct map latest_by_pair;    /* The index plus 1. */
    ARRAY(size_t) unsaved;        /* Indexes. */
};

/* Takes an EVENT_ALLOC_FAILED of a known FailedAllocator. */
int failures_add(struct failures *f, const struct event *e, struct recorder *r, struct heapwire_error *err);
int failures_flush(struct failures *f, struct store *store, struct heapwire_error *err);
void failures_pass(struct failures *f,
                   struct state_stream *s); /* The counts, which are all that is left after a flush. */
void failures_free(struct failures *f);

#endif
