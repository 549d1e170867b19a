/* query.h: answers a request about the contents of one session. view/ reads the session, engine/ selects and adds
 * up, and answers/ has a file for each query. */
#ifndef HEAPWIRE_SERVER_QUERY_QUERY_H
#define HEAPWIRE_SERVER_QUERY_QUERY_H

#include "server/query/engine/sink.h"
#include "server/query/view/view.h"

/* Refuses a request that answers/answers.h does not list. On success the last page has been sent. On failure it has
 * not, and the caller sends the error. */
int query_answer(struct view *v, const Heapwire__Request *request, const struct query_sink *sink,
                 struct heapwire_error *err);

#endif
