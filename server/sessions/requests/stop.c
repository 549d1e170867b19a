/* Ends a live session, and leaves its title running. */
#include "server/sessions/requests/handlers.h"
#include "server/sessions/route/live.h"
#include "server/sessions/route/stored.h"

static int stop(struct session_request *r, struct title *title, struct heapwire_error *err)
{
    Heapwire__AgentCommand command = HEAPWIRE__AGENT_COMMAND__INIT;
    command.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_STOP;
    command.stop = true;
    title->link.command(title->link.context, &command);
    title->stop_wanted = true; /* If its link is or turns out to be broken, the session does not wait for it. */
    uv_cond_broadcast(&r->job->registry->changed);
    return live_await_end(r, title, err);
}

static int check_was_live(struct session_request *r, struct view **view, struct heapwire_error *err)
{
    return r->was_live ? 0 : stored_refuse(r, view, err);
}

int request_stop(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    static const struct request_kind kind = {
        .on_title = stop, .on_file = check_was_live, .answer = session_request_describe};
    return lookup_and_route(job, &kind, request, err);
}
