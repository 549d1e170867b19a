/* token.c: the `token` command. */
#include "server/collector.h"
#include "tools/cli/invocation/invocation.h"

static int run(struct invocation *call)
{
    char halves[2][WIRE_TOKEN_BYTES];
    TRY(collector_make_token(halves[0], call->err));
    TRY(collector_make_token(halves[1], call->err));
    terminal_line(&call->out, STYLE_PLAIN, "%s%s", halves[0], halves[1]);
    return 0;
}

const struct command command_token = {
    .name = "token",
    .arguments = "",
    .summary = "Print a new random token",
    .details = "It has 256 bits, in hex. Give it to serve with --token-file, and to titles and commands in "
               "HEAPWIRE_TOKEN. It lets them in, and is the key that encrypts their links.",
    .examples = "heapwire token > token",
    .role = COMMAND_STANDS_ALONE,
    .run = run,
};
