/* guard.h: answers a request from a view, and lets no page leave that was read after the view became outdated. If none
 * has left by then, the result is ROUTE_AGAIN_LATER, and otherwise a failure that says to ask again. */
#ifndef HEAPWIRE_SERVER_SESSIONS_ROUTE_GUARD_H
#define HEAPWIRE_SERVER_SESSIONS_ROUTE_GUARD_H

#include "server/sessions/route/session_request.h"

/* A view of a live session is outdated once a storage failure has taken back what it saw. */
int guard_answer_live(struct session_request *r, struct view *view, struct heapwire_error *err);

/* A view of a file is outdated once its title has come back, which undoes the ending. */
int guard_answer_stored(struct session_request *r, struct view *view, struct heapwire_error *err);

#endif
