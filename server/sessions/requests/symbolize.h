/* symbolize.h: answers a SymbolizeQuery. The better symbols go into a copy of the session's file, which then takes its
 * place. So a reader has either the old file or the new one, and a failure at any point leaves the old one. */
#ifndef HEAPWIRE_SERVER_SESSIONS_REQUESTS_SYMBOLIZE_H
#define HEAPWIRE_SERVER_SESSIONS_REQUESTS_SYMBOLIZE_H

#include "server/sessions/route/session_request.h"

/* For a session that has ended, whose claim the caller does not hold. It replaces *view with one of the new file, or
 * NULL on failure, and sends all of the answer but the session's description. */
int symbolize_session(const struct visit *visit, struct view **view, struct heapwire_error *err);

#endif
