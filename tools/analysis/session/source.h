/* source.h: one session behind any collector, for work that takes several queries. Once it is open, "latest", a name or
 * a label no longer moves on to a newer session.
 * Threads: one at a time per source. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_SESSION_SOURCE_H
#define HEAPWIRE_TOOLS_ANALYSIS_SESSION_SOURCE_H

#include <stdbool.h>

#include "heapwire.pb-c.h"
#include "proto/base/error.h"

/* Answers a request as client_ask() does: the caller owns *out. */
typedef int source_ask_fn(void *context, Heapwire__Request *request, Heapwire__Response **out,
                          struct heapwire_error *err);

enum source_choice { SOURCE_BY_ID, SOURCE_BY_PATH, SOURCE_BY_NAME, SOURCE_AS_NEWEST /* Of all, or with a label. */ };

struct source {
    source_ask_fn *ask;
    void *context;
    char *word; /* An S that goes on meaning this session. */
    enum source_choice chosen_by;
    Heapwire__Response *info;
    const Heapwire__Session *session; /* In `info`, with its lists. */
};

/* `word` is an S, or NULL for the latest. Release the source with source_close(), also after a failure. */
int source_open(struct source *s, source_ask_fn *ask, void *context, const char *word, struct heapwire_error *err);
void source_close(struct source *s); /* Accepts a zeroed one. */

/* Asks about this session, with the arguments of query_request(). The answer has a status, and the caller releases it
 * with source_release(). */
int source_ask(const struct source *s, const Heapwire__Selection *selection, ProtobufCMessage *query,
               Heapwire__Response **out, struct heapwire_error *err);
void source_release(Heapwire__Response *answer); /* Accepts NULL. */

/* source_ask() for counters with one bucket. */
int source_ask_peaks(const struct source *s, const Heapwire__Selection *selection, Heapwire__Response **out,
                     struct heapwire_error *err);

/* Whether both are one recording, even if one is a copy of the file under another name or in another store. */
bool source_is_same(const struct source *a, const struct source *b);

/* The session's totals for an allocator such as "custom:7", or NULL. */
const Heapwire__AllocatorSummary *source_allocator(const struct source *s, const char *allocator);

#endif
