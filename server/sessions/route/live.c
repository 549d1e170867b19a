#include "server/sessions/route/live.h"

#include <inttypes.h>

#include "proto/base/units.h"
#include "proto/os/clock.h"
#include "server/sessions/route/guard.h"
#include "server/sessions/route/live_view.h"

enum { NS_PER_MS = 1000000 };

/* Needs the registry's mutex. */

static int await_end(struct job *job, uint64_t id, struct heapwire_error *err)
{
    int rc = 0;
    for (struct title *title; rc == 0 && (title = registry_title_of_session(job->registry, id));) {
        char download[SYMBOLS_ACTIVITY_BYTES];
        bool downloads = title->capture && capture_describe_download(title->capture, download);
        rc = job->deadline_ms && clock_now_ms() >= job->deadline_ms
                 ? error_set(err, HEAPWIRE_EFAILED, "session %" PRIu64 " has not ended within the timeout", id)
                 : job_await_change(job, downloads ? download : "waiting for the session to end", err);
    }
    return registry_title_of_session(job->registry, id) ? rc : ROUTE_AGAIN;
}

int live_await_end(struct session_request *r, struct title *title, struct heapwire_error *err)
{
    return await_end(r->job, title->session_id, err);
}

int live_refuse(struct session_request *r, struct title *title, struct heapwire_error *err)
{
    if (!title->capture) return live_await_end(r, title, err);
    if (title->leaving) { /* It is about to end, or else to be away. */
        TRY(job_await_change(r->job, "waiting for the session to end", err));
        return ROUTE_AGAIN;
    }
    return error_set(err, HEAPWIRE_EFAILED, "session %" PRIu64 " is live; end it first: heapwire stop %" PRIu64,
                     title->session_id, title->session_id);
}

int live_need_link(struct session_request *r, struct title *title, struct heapwire_error *err)
{
    (void)r;
    char away[UNITS_TEXT_BYTES];
    if (!title->away_since_ms) return 0;
    return error_set(err, HEAPWIRE_EFAILED,
                     "the title of session %" PRIu64 " has been out of reach for %s: try again once it is back",
                     title->session_id, units_format_duration(away, title_away_ns(title)));
}

static int warn_of_absence(const struct registry *registry, struct view *view, uint64_t away_ns,
                           struct heapwire_error *err)
{
    char away[UNITS_TEXT_BYTES], at[UNITS_TEXT_BYTES], limit[UNITS_TEXT_BYTES];
    if (!away_ns || !view->session.live) return 0;
    return view_warn(view, err,
                     "the title has been out of reach for %s, and the events since %s have yet to arrive: the session "
                     "ends unless it is back within %s in all",
                     units_format_duration(away, away_ns), units_format_duration(at, view->session.duration_ns),
                     units_format_duration(limit, (uint64_t)registry->away_limit_ms * NS_PER_MS));
}

/* The symbols are awaited first too, so that the view's moment is a recent one and no connection is held meanwhile. */
static int open_view(const struct session_request *r, struct capture *capture, struct view **out,
                     struct heapwire_error *err)
{
    const struct job *job = r->job;
    enum view_extent extent = r->kind->extent;
    if (extent != VIEW_LIST_ENTRY) TRY(capture_await_snapshot(capture, job->waiting, job->sink.context, err));
    if (extent == VIEW_CONTENTS || extent == VIEW_WITH_PLAIN_TABLES)
        TRY(capture_await_symbols(capture, job->waiting, job->sink.context, err));
    return live_view_open(capture, extent, job->waiting, job->sink.context, out, err);
}

/* Keeps the capture from being closed only while the view is made, so that a slow reader does not hold up its end. */
static int answer(struct session_request *r, uint64_t id, struct heapwire_error *err)
{
    struct registry *registry = r->job->registry;
    registry_lock(registry);
    struct title *title = registry_title_of_session(registry, id);
    struct capture *capture = title ? title->capture : NULL;
    if (!capture) {
        int rc = await_end(r->job, id, err);
        registry_unlock(registry);
        return rc;
    }
    title->borrower_count++;
    registry_unlock(registry);

    struct view *view = NULL;
    int rc = r->kind->on_capture ? r->kind->on_capture(r, capture, err) : 0;
    if (rc == 0) rc = open_view(r, capture, &view, err);
    bool file_will_answer = rc < 0 && capture_has_failed(capture);
    registry_lock(registry);
    uint64_t away_ns = title_away_ns(title);
    title->borrower_count--;
    uv_cond_broadcast(&registry->changed);
    if (file_will_answer) rc = await_end(r->job, id, err);
    registry_unlock(registry);

    if (rc == 0 && view) rc = warn_of_absence(registry, view, away_ns, err);
    if (rc == 0) rc = guard_answer_live(r, view, err);
    view_close(view);
    return rc;
}

int live_answer(struct session_request *r, uint64_t session_id, struct heapwire_error *err)
{
    struct registry *registry = r->job->registry;
    r->was_live = true;
    registry_lock(registry);
    struct title *title = registry_title_of_session(registry, session_id);
    int rc = !title ? ROUTE_AGAIN_LATER : r->kind->on_title ? r->kind->on_title(r, title, err) : 0;
    registry_unlock(registry);
    return rc != 0 ? rc : answer(r, session_id, err);
}
