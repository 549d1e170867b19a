#include "server/sessions/requests/requests.h"

#include "proto/base/numbers.h"
#include "proto/wire/message.h"
#include "server/sessions/requests/handlers.h"

#define HANDLER_ROW(kind, function) [HEAPWIRE__REQUEST__QUERY_##kind] = function,

static request_fn *const handlers[] = {REQUESTS(HANDLER_ROW)};

int requests_answer(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    static const struct request_kind plain_query = {0};
    TRY(message_refuse_unknown(&request->base, err));
    size_t kind = request->query_case;
    if (kind == HEAPWIRE__REQUEST__QUERY__NOT_SET) return error_set(err, HEAPWIRE_EINVALID, "the request has no query");
    if (kind < COUNT_OF(handlers) && handlers[kind]) return handlers[kind](job, request, err);
    return lookup_and_route(job, &plain_query, request, err);
}
