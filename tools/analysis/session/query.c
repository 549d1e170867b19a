#include "tools/analysis/session/query.h"

#include <string.h>

#include "proto/base/text.h"

Heapwire__Request query_request(const char *session, const Heapwire__Selection *selection, ProtobufCMessage *query)
{
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    if (session) request.session = (char *)session;
    request.selection = (Heapwire__Selection *)selection;
    /* Each kind of query has a type of its own, which thus tells its field. */
    for (unsigned i = 0; i < heapwire__request__descriptor.n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &heapwire__request__descriptor.fields[i];
        if (field->descriptor != query->descriptor) continue;
        request.query_case = (Heapwire__Request__QueryCase)field->id;
        memcpy((char *)&request + field->offset, &query, sizeof query);
    }
    return request;
}

int query_check_session(const Heapwire__Response *answer, struct heapwire_error *err)
{
    return answer->n_sessions ? 0 : error_set(err, HEAPWIRE_EPROTO, "the collector's answer has no session");
}

int query_check_status(const Heapwire__Response *last_page, struct heapwire_error *err)
{
    return last_page->status ? 0 : error_set(err, HEAPWIRE_EPROTO, "the collector's answer has no status");
}

const Heapwire__Totals *query_totals(const Heapwire__Totals *totals)
{
    static const Heapwire__Totals zeros = HEAPWIRE__TOTALS__INIT;
    return totals ? totals : &zeros;
}

bool query_is_windows_heap(const char *allocator)
{
    return text_starts_with(allocator, "heap:");
}
