/* delete.c: the `delete` command. */
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/session.h"

static int run(struct invocation *call)
{
    Heapwire__DeleteQuery query = HEAPWIRE__DELETE_QUERY__INIT;
    const Heapwire__Session *s = NULL;
    TRY(connection_ask_session(call, &query.base, &s));
    session_report(call, s, "Deleted");
    return 0;
}

const struct command command_delete = {
    .name = "delete",
    .arguments = "S",
    .min_words = 1,
    .max_words = 1,
    .summary = "Delete a session and its file",
    .details = "A live session is refused.",
    .examples = "heapwire delete 12",
    .run = run,
};
