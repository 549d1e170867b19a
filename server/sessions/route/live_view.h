/* live_view.h: makes a view of a session that is being recorded, as of now. */
#ifndef HEAPWIRE_SERVER_SESSIONS_ROUTE_LIVE_VIEW_H
#define HEAPWIRE_SERVER_SESSIONS_ROUTE_LIVE_VIEW_H

#include "server/sessions/route/session_request.h"

/* It works also after the capture has ended. Release *out with view_close(), before or after capture_close().
 * `waiting`, unless NULL, is called as by capture_await_symbols() while the view waits for its symbols. */
int live_view_open(struct capture *c, enum view_extent extent, resolver_waiting_fn *waiting, void *context,
                   struct view **out, struct heapwire_error *err);

#endif
