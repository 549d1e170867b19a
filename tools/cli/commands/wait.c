/* wait.c: the `wait` command. */
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/session.h"

static struct {
    struct option_number timeout;
} given;

static const struct option_spec options[] = {
    {"timeout", OPTION_DURATION, &given.timeout, "TIME",
     .help = "Fail after this long; until then, S need not have begun"},
    {0},
};

static int run(struct invocation *call)
{
    Heapwire__WaitQuery query = HEAPWIRE__WAIT_QUERY__INIT;
    if (given.timeout.given) query.timeout_ns = given.timeout.value ? given.timeout.value : 1;
    const Heapwire__Session *s = NULL;
    TRY(connection_ask_session(call, &query.base, &s));
    session_report(call, s, NULL);
    return 0;
}

const struct command command_wait = {
    .name = "wait",
    .arguments = "[S]",
    .max_words = 1,
    .summary = "Wait until a session has ended",
    .examples = "heapwire wait game && heapwire unfreed game\nheapwire wait label:build=1234 --timeout 10m",
    .options = options,
    .run = run,
};
