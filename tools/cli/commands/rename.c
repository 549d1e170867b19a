/* rename.c: the `rename` command. */
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/session.h"

static int run(struct invocation *call)
{
    Heapwire__RenameQuery query = HEAPWIRE__RENAME_QUERY__INIT;
    query.name = call->words.items[1];
    const Heapwire__Session *s = NULL;
    TRY(connection_ask_session(call, &query.base, &s));
    session_report(call, s, "Renamed");
    return 0;
}

const struct command command_rename = {
    .name = "rename",
    .arguments = "S NAME",
    .min_words = 2,
    .max_words = 2,
    .summary = "Give a session another name",
    .examples = "heapwire rename latest before-the-fix",
    .run = run,
};
