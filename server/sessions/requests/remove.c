/* Deletes a session that has ended. */
#include "proto/wire/message.h"
#include "server/sessions/directory/directory.h"
#include "server/sessions/requests/handlers.h"
#include "server/sessions/route/live.h"

/* Answers with the session as it was. A damaged file in the store can be removed too, but not just any file. */
static int remove_file(struct session_request *r, struct view **view, struct heapwire_error *err)
{
    struct heapwire_error problem = {0}, ignored;
    if (!*view && (!r->ref->id || error_is_no_memory(err))) return err->code;
    if (!*view) problem = *err;

    /* A full disk must not stand in the way of making room. */
    if (r->ref->id) directory_retire_ids(r->job->registry->store_dir, &ignored);
    TRY(directory_remove_session(r->ref->path, err));
    log_line(&r->job->registry->log, "deleted %s", r->ref->path);

    bool is_described = *view && session_request_describe(r, *view, &problem) == 0;
    view_close(*view);
    *view = NULL;
    if (is_described) return 0;
    Heapwire__Session session = HEAPWIRE__SESSION__INIT;
    session.problem = message_make_error(&problem).message;
    return session_request_send(r, session, err);
}

int request_remove(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    static const struct request_kind kind = {
        .on_title = live_refuse, .on_file = remove_file, .locks_file = true, .takes_damaged_file = true};
    struct session_ref ref;
    TRY(lookup_session(job, request->session, &ref, err));
    if (*ref.ambiguity) return error_set(err, HEAPWIRE_EFAILED, "give an id to delete, because %s", ref.ambiguity);
    return route_request(job, &ref, &kind, request, err);
}
