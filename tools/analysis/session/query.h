/* query.h: makes a request of a query, and reads what all answers have in common. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_SESSION_QUERY_H
#define HEAPWIRE_TOOLS_ANALYSIS_SESSION_QUERY_H

#include <stdbool.h>

#include "heapwire.pb-c.h"
#include "proto/base/error.h"

/* `query` is the `base` of any message that a Request can hold. The request borrows all three. The session, an S, may
 * be NULL for the latest, and the selection NULL for everything. */
Heapwire__Request query_request(const char *session, const Heapwire__Selection *selection, ProtobufCMessage *query);

/* Fails if the answer describes no session. */
int query_check_session(const Heapwire__Response *answer, struct heapwire_error *err);

/* Fails if an answer's last page has no status. */
int query_check_status(const Heapwire__Response *last_page, struct heapwire_error *err);

/* Zeros for NULL, which is how protobuf gives a message that is absent. */
const Heapwire__Totals *query_totals(const Heapwire__Totals *totals);

/* Whether the allocator is one of the heaps of a Windows title, which `heap` adds up. */
bool query_is_windows_heap(const char *allocator);

#endif
