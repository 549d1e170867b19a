/* sink.h: where an answer goes. A failure from either function ends the query with that error. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_SINK_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_SINK_H

#include "heapwire.pb-c.h"
#include "proto/base/error.h"

struct query_sink {
    /* Borrows the page, whose id it is to set, until it returns. It may block to hold the query back. */
    int (*send)(void *context, Heapwire__Response *page, struct heapwire_error *err);
    /* Called often during slow work. This is the place to report progress and to give up. */
    int (*progress)(void *context, const Heapwire__Progress *progress, struct heapwire_error *err);
    void *context;
};

static inline int sink_send(const struct query_sink *sink, Heapwire__Response *page, struct heapwire_error *err)
{
    return sink->send(sink->context, page, err);
}

/* total is 0 if it is not known. */
static inline int sink_progress(const struct query_sink *sink, const char *activity, uint64_t done, uint64_t total,
                                struct heapwire_error *err)
{
    Heapwire__Progress progress = HEAPWIRE__PROGRESS__INIT;
    progress.activity = (char *)activity;
    progress.done = done;
    progress.total = total;
    return sink->progress(sink->context, &progress, err);
}

#endif
