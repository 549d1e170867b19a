/* live.h: answers a request about a session that this collector is recording. */
#ifndef HEAPWIRE_SERVER_SESSIONS_ROUTE_LIVE_H
#define HEAPWIRE_SERVER_SESSIONS_ROUTE_LIVE_H

#include "server/sessions/route/session_request.h"

int live_answer(struct session_request *r, uint64_t session_id, struct heapwire_error *err);

/* Three `on_title` hooks. The first waits for the session's end. The second does so only if the session is ending, and
 * otherwise refuses. The third refuses while the title is away. */
int live_await_end(struct session_request *r, struct title *title, struct heapwire_error *err);
int live_refuse(struct session_request *r, struct title *title, struct heapwire_error *err);
int live_need_link(struct session_request *r, struct title *title, struct heapwire_error *err);

#endif
