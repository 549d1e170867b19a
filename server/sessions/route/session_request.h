/* session_request.h: one request about one session, and what its kind does in each place where the session may be. A
 * hook that is NULL does nothing, so a zeroed kind is that of a plain query. */
#ifndef HEAPWIRE_SERVER_SESSIONS_ROUTE_SESSION_REQUEST_H
#define HEAPWIRE_SERVER_SESSIONS_ROUTE_SESSION_REQUEST_H

#include "server/query/view/view.h"
#include "server/sessions/route/job.h"

struct session_ref {
    uint64_t id; /* In the store, or 0 for a file that was given by its path. */
    char path[FILES_PATH_BYTES];
    /* Empty, or a warning for every answer that another session may have been meant. */
    char ambiguity[sizeof((struct heapwire_error){0}).message];
};

struct session_request {
    struct job *job;
    const struct session_ref *ref;
    const struct request_kind *kind;
    const Heapwire__Request *request;
    struct query_sink sink;
    bool was_live; /* The session was seen live during this request. */
};

/* Besides 0 and failures: nothing has been sent, and the session must be looked for again. */
enum { ROUTE_AGAIN = 1, ROUTE_AGAIN_LATER = 2 };

/* How much of a live session an answer needs. Less holds ingest up for less long. */
enum view_extent {
    VIEW_CONTENTS,
    VIEW_WITH_PLAIN_TABLES,
    VIEW_DESCRIPTION, /* What `info` gives. */
    VIEW_LIST_ENTRY,  /* Only view.session. A list also waits less long for a session, and takes what it can get. */
};

struct request_kind {
    /* While this collector records the session. on_title() has the registry's mutex. */
    int (*on_title)(struct session_request *r, struct title *title, struct heapwire_error *err);
    int (*on_capture)(struct session_request *r, struct capture *capture, struct heapwire_error *err);
    enum view_extent extent;

    /* While the session is only a file. on_file() may close or replace the view, and nothing follows if it leaves none.
     */
    int (*on_file)(struct session_request *r, struct view **view, struct heapwire_error *err);
    bool locks_file;         /* The file's lock is held during on_file(). */
    bool takes_damaged_file; /* If the file cannot be read, on_file() gets no view, and the cause in err. */
    bool has_begun_session;  /* The session has been live here, though it may have ended at once. */

    /* Last, in either place. NULL for query_answer(). */
    int (*answer)(struct session_request *r, struct view *view, struct heapwire_error *err);
};

int session_request_answer(struct session_request *r, struct view *view, struct heapwire_error *err);

/* An `answer` that describes the session, as `info` does. */
int session_request_describe(struct session_request *r, struct view *view, struct heapwire_error *err);

/* Sends a last page with just this session. */
int session_request_send(struct session_request *r, Heapwire__Session session, struct heapwire_error *err);

/* A request for `info`, with no session named. */
extern const Heapwire__Request session_request_info;

#endif
