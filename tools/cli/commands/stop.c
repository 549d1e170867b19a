/* stop.c: the `stop` command. */
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/session.h"

static int run(struct invocation *call)
{
    Heapwire__StopQuery query = HEAPWIRE__STOP_QUERY__INIT;
    const Heapwire__Session *s = NULL;
    TRY(connection_ask_session(call, &query.base, &s));
    session_report(call, s, NULL);
    if (!call->json) answer_print_next(&call->out, "Next:", answer_command(call, "unfreed", s->id, ""));
    return 0;
}

const struct command command_stop = {
    .name = "stop",
    .arguments = "[S]",
    .max_words = 1,
    .summary = "End a capture and leave the title running",
    .details = "It returns once the session has ended. The title then waits for another 'heapwire start'.",
    .examples = "heapwire stop level2",
    .run = run,
};
