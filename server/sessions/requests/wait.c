/* Waits for a session to end, and with a timeout also for it to begin. */
#include <stdlib.h>

#include "proto/os/clock.h"
#include "server/sessions/directory/directory.h"
#include "server/sessions/requests/handlers.h"
#include "server/sessions/route/live.h"

enum { NS_PER_MS = 1000000 };

static int find_newest_id(const struct job *job, uint64_t *out, struct heapwire_error *err)
{
    struct id_list list;
    TRY(directory_list(job->registry->store_dir, DIRECTORY_SESSION, &list, err));
    *out = list.count ? list.ids[list.count - 1] : 0;
    free(list.ids);
    return 0;
}

/* A search opens every session, so it is made again only when there is a new one. */
static int await_beginning(struct job *job, const char *text, struct session_ref *out, struct heapwire_error *err)
{
    for (uint64_t since_ms = clock_now_ms();;) {
        uint64_t searched_id, newest_id;
        TRY(find_newest_id(job, &searched_id, err));
        int rc = lookup_session(job, text, out, err);
        if (rc != HEAPWIRE_ENOTFOUND) return rc;
        struct heapwire_error absence = *err;
        do {
            if (clock_now_ms() >= job->deadline_ms) return (*err = absence).code;
            TRY(job_back_off(job, since_ms, "waiting for the session to begin", err));
            TRY(find_newest_id(job, &newest_id, err));
        } while (newest_id == searched_id);
    }
}

int request_wait(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    static const struct request_kind kind = {.on_title = live_await_end, .answer = session_request_describe};
    if (!request->wait->timeout_ns) return lookup_and_route(job, &kind, request, err);

    Heapwire__WaitQuery query = *request->wait;
    Heapwire__Request rest = *request;
    rest.wait = &query;
    job->deadline_ms = clock_now_ms() + query.timeout_ns / NS_PER_MS;
    struct session_ref ref;
    TRY(await_beginning(job, request->session, &ref, err));
    /* The request may go on to the collector that has the session. */
    uint64_t now_ms = clock_now_ms();
    query.timeout_ns = now_ms < job->deadline_ms ? (job->deadline_ms - now_ms) * NS_PER_MS : 1;
    return route_request(job, &ref, &kind, &rest, err);
}
