/* Gives a session another name. */
#include <stdlib.h>

#include "proto/base/text.h"
#include "server/ingest/write/session_row.h"
#include "server/sessions/requests/handlers.h"

static int rename_capture(struct session_request *r, struct capture *capture, struct heapwire_error *err)
{
    return capture_rename(capture, r->request->rename->name, err);
}

static int rename_file(struct session_request *r, struct view **view, struct heapwire_error *err)
{
    view_close(*view);
    *view = NULL;
    struct store *s;
    TRY(store_open(r->ref->path, STORE_WRITE, &s, err));
    int rc = session_row_rename(s, r->request->rename->name, err);
    store_release(s);
    return rc < 0 ? rc : view_open(r->ref->path, view, err);
}

int request_rename(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    static const struct request_kind kind = {.on_capture = rename_capture,
                                             .extent = VIEW_DESCRIPTION,
                                             .on_file = rename_file,
                                             .locks_file = true,
                                             .answer = session_request_describe};
    Heapwire__RenameQuery query = *request->rename;
    Heapwire__Request valid = *request;
    valid.rename = &query;
    query.name = text_to_utf8(query.name, strlen(query.name));
    int rc = query.name ? lookup_check_name(query.name, err) : error_no_memory(err);
    if (rc == 0) rc = lookup_and_route(job, &kind, &valid, err);
    free(query.name);
    return rc;
}
