/* stored.h: answers a request about a session that is only a file, which may be one that a dead collector left. */
#ifndef HEAPWIRE_SERVER_SESSIONS_ROUTE_STORED_H
#define HEAPWIRE_SERVER_SESSIONS_ROUTE_STORED_H

#include "server/sessions/route/session_request.h"

/* For a session that nobody was writing when its lock was found in that state. */
int stored_answer(struct session_request *r, enum lock_state state, struct heapwire_error *err);

/* An `on_file` hook for what needs a live session. */
int stored_refuse(struct session_request *r, struct view **view, struct heapwire_error *err);

#endif
