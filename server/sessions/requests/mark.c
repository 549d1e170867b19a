/* Has the title of a live session make a mark. */
#include <string.h>

#include "proto/wire/wire.h"
#include "server/sessions/requests/handlers.h"
#include "server/sessions/route/live.h"
#include "server/sessions/route/stored.h"
#include "server/sessions/route/title_command.h"

static int mark(struct session_request *r, struct title *title, struct heapwire_error *err)
{
    static const struct request_kind marked = {.extent = VIEW_DESCRIPTION};
    char *name = r->request->mark->name;
    Heapwire__AgentCommand command = HEAPWIRE__AGENT_COMMAND__INIT;
    command.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_MARK;
    command.mark = (ProtobufCBinaryData){strlen(name), (uint8_t *)name};
    uint64_t session_id;
    TRY(live_need_link(r, title, err));
    TRY(title_command(r->job, title, &command, name, &session_id, err));

    /* The mark is in, and must not be made again or refused if the session ends before it has been described. */
    r->kind = &marked;
    r->request = &session_request_info;
    return 0;
}

int request_mark(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    static const struct request_kind kind = {.on_title = mark, .on_file = stored_refuse};
    if (!*request->mark->name) return error_set(err, HEAPWIRE_EINVALID, "a mark's name cannot be empty");
    if (strlen(request->mark->name) > WIRE_MAX_NAME_BYTES)
        return error_set(err, HEAPWIRE_ELIMIT, "a name may have at most %d bytes", WIRE_MAX_NAME_BYTES);
    return lookup_and_route(job, &kind, request, err);
}
