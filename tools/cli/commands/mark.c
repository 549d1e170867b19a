/* mark.c: the `mark` command. */
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/session.h"

static int run(struct invocation *call)
{
    Heapwire__MarkQuery query = HEAPWIRE__MARK_QUERY__INIT;
    query.name = call->words.items[call->words.count - 1];
    const Heapwire__Session *s = NULL;
    TRY(connection_ask_session(call, &query.base, &s));
    session_report(call, s, invocation_keep(call, memory_format("Marked \"%s\" in", query.name)));
    return 0;
}

const struct command command_mark = {
    .name = "mark",
    .arguments = "[S] NAME",
    .min_words = 1,
    .max_words = 2,
    .summary = "Name this moment in a live session",
    .details = "Any time can then be given as mark:NAME.",
    .examples = "heapwire mark level2 boss-fight",
    .run = run,
};
