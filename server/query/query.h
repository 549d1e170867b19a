/* query.h: answers the requests that are about the contents of one session.
 * Threads: calls wait on disk, so none belongs on the loop. A view is for one thread at a time. */
#ifndef HEAPWIRE_SERVER_QUERY_QUERY_H
#define HEAPWIRE_SERVER_QUERY_QUERY_H

#include <stdbool.h>

#include "heapwire.pb-c.h"
#include "proto/base/error.h"

/* A session as of one moment. It reads only what a query needs, so opening one is cheap. */
struct view;

/* Opens a session file for reading, and trusts nothing in it. The caller releases *out with view_close(). */
int view_open(const char *path, struct view **out, struct heapwire_error *err);

/* The session as a list of sessions shows it. Valid until view_close(). If a file says that it is live and nobody
 * holds its lock, it needs session_file_recover() before it can answer. */
const Heapwire__Session *view_summary(const struct view *v);

/* For a file that says it is live, has no writer and cannot be recovered: answers as if it had been. */
int view_abandon(struct view *v, struct heapwire_error *err);

/* A view of a live session sees what is not committed yet. This tells whether a storage failure has since taken that
 * back, after which nothing more that is read from the view can be trusted. */
bool view_is_outdated(const struct view *v);

void view_close(struct view *v); /* Accepts NULL. */

/* Where an answer goes. A failure from either function ends the query with that error. */
struct query_sink {
    /* Borrows the page, whose id it is to set, until it returns. It may block to hold the query back. */
    int (*send)(void *context, Heapwire__Response *page, struct heapwire_error *err);
    /* Called often during slow work. This is the place to report progress and to give up. */
    int (*progress)(void *context, const Heapwire__Progress *progress, struct heapwire_error *err);
    void *context;
};

/* Answers a query about the session's contents, or one whose answer is that of `info`, and refuses any other. On
 * success the last page has been sent. On failure it has not, and the caller sends the error. */
int query_answer(struct view *v, const Heapwire__Request *request, const struct query_sink *sink,
                 struct heapwire_error *err);

#endif
