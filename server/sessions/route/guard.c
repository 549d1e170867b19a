#include "server/sessions/route/guard.h"

/* Stands before the request's sink. */
struct guard {
    const struct query_sink *sink;
    const struct view *view;
    bool (*is_outdated)(const struct view *view);
    const char *cause;
    bool has_sent, has_sent_last;
};

static int refuse(const struct guard *guard, struct heapwire_error *err)
{
    return error_set(err, HEAPWIRE_EFAILED, "%s while this answer was being read: ask again", guard->cause);
}

static int send_guarded(void *context, Heapwire__Response *page, struct heapwire_error *err)
{
    struct guard *guard = context;
    if (guard->is_outdated(guard->view)) return refuse(guard, err);
    guard->has_sent = true;
    guard->has_sent_last = page->last;
    return sink_send(guard->sink, page, err);
}

static int pass_progress(void *context, const Heapwire__Progress *progress, struct heapwire_error *err)
{
    const struct query_sink *sink = ((struct guard *)context)->sink;
    return sink->progress(sink->context, progress, err);
}

static int answer(struct session_request *r, struct view *view, struct guard guard, struct heapwire_error *err)
{
    guard.sink = &r->sink;
    guard.view = view;
    struct session_request guarded = *r;
    guarded.sink = (struct query_sink){send_guarded, pass_progress, &guard};
    int rc = session_request_answer(&guarded, view, err);
    if (rc == 0 || guard.has_sent_last || !guard.is_outdated(view)) return rc;
    return guard.has_sent ? refuse(&guard, err) : ROUTE_AGAIN_LATER;
}

int guard_answer_live(struct session_request *r, struct view *view, struct heapwire_error *err)
{
    static const char cause[] = "the session could not be stored any further and lost its last events";
    return answer(r, view, (struct guard){.is_outdated = view_is_outdated, .cause = cause}, err);
}

static bool has_gone_on(const struct view *view)
{
    uint64_t count;
    struct heapwire_error err;
    if (!view->facts.opening_count) return false;
    return store_select_number(view->store, STMT_COUNT_OPENINGS, &count, &err, NO_VALUES) < 0 ||
           count != view->facts.opening_count;
}

int guard_answer_stored(struct session_request *r, struct view *view, struct heapwire_error *err)
{
    static const char cause[] = "the session's title came back";
    return answer(r, view, (struct guard){.is_outdated = has_gone_on, .cause = cause}, err);
}
