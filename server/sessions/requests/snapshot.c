/* Has the title of a live session take a snapshot, and answers with what that has found. */
#include <inttypes.h>
#include <stdio.h>

#include "server/sessions/requests/handlers.h"
#include "server/sessions/route/live.h"
#include "server/sessions/route/stored.h"

/* The kind comes first, so that the hook finds the rest. */
struct snapshot_request {
    struct request_kind kind;
    Heapwire__Request leaks;
    Heapwire__LeaksQuery query;
    Heapwire__Selection selection;
    char moment[32];
};

static int take(struct session_request *r, struct capture *capture, struct heapwire_error *err)
{
    static const struct request_kind taken = {.extent = VIEW_CONTENTS};
    struct snapshot_request *own = (struct snapshot_request *)r->kind;
    uint64_t number;
    TRY(capture_take_snapshot(capture, r->request->snapshot, r->job->waiting, r->job->sink.context, &number, err));

    /* It must not be taken again or refused if the session ends before it has been described. */
    snprintf(own->moment, sizeof own->moment, "snapshot:%" PRIu64, number);
    own->selection.at_time = own->moment;
    own->query.limit = 1;
    own->leaks.selection = &own->selection;
    own->leaks.query_case = HEAPWIRE__REQUEST__QUERY_LEAKS;
    own->leaks.leaks = &own->query;
    r->kind = &taken;
    r->request = &own->leaks;
    return 0;
}

int request_snapshot(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    struct snapshot_request own = {{.on_title = live_need_link, .on_capture = take, .on_file = stored_refuse},
                                   HEAPWIRE__REQUEST__INIT,
                                   HEAPWIRE__LEAKS_QUERY__INIT,
                                   HEAPWIRE__SELECTION__INIT,
                                   ""};
    return lookup_and_route(job, &own.kind, request, err);
}
