/* view.c: the `view` command. */
#include <stdlib.h>
#include <string.h>

#include "proto/os/files.h"
#include "proto/os/signals.h"
#include "tools/analysis/base/format.h"
#include "tools/cli/invocation/browser.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/viewer/server/server.h"

static struct {
    char *listen;
    bool no_browser;
} given;

static const struct option_spec options[] = {
    {"listen", OPTION_TEXT, &given.listen, "HOST:PORT",
     .help = "On loopback. Default 127.0.0.1:7720, or a free port if that is taken"},
    {"no-browser", OPTION_FLAG, &given.no_browser, .help = "Only print the URL"},
    {0},
};

/* The page then opens with the list, which shows each file's problem. Without a list, the fault was not the session's.
 */
static int do_without_latest(struct invocation *call)
{
    struct heapwire_error problem = *call->err;
    Heapwire__SessionsQuery query = HEAPWIRE__SESSIONS_QUERY__INIT;
    const Heapwire__Response *list;
    TRY(connection_ask(call, &query.base, &list));
    terminal_line(&call->log, STYLE_WARNING, "The newest session cannot be shown: %s", problem.message);
    return 0;
}

/* Asking now also reports a wrong S, address or token on the terminal, instead of in a page. */
static int find_first_session(struct invocation *call, const char **out)
{
    Heapwire__InfoQuery info = HEAPWIRE__INFO_QUERY__INIT;
    const char *word = call->session;
    const Heapwire__Session *session = NULL;
    int rc = connection_ask_session(call, &info.base, &session);
    *out = "";
    if (rc < 0 && !word) return rc == HEAPWIRE_ENOTFOUND ? 0 : do_without_latest(call);
    TRY(rc);
    if (connection_name_warning(session)) answer_print_warning(&call->log, connection_name_warning(session));
    char path[FILES_PATH_BYTES];
    bool is_file = word && files_real_path(word, path) == 0 && strcmp(path, session->path) == 0;
    *out = invocation_keep(call, memory_copy(is_file ? path : format_id(session->id).text));
    return 0;
}

static int run(struct invocation *call)
{
    struct upstream upstream = {0};
    TRY(find_first_session(call, &upstream.first_session));
    connection_hand_over(call, &upstream.collector, &upstream.token);

    signals_hold_stop();
    struct viewer_server *server = NULL;
    TRY(viewer_server_start(given.listen, upstream, &server, call->err));
    terminal_line(&call->out, STYLE_PLAIN, "viewing at %s", viewer_server_url(server));
    fflush(stdout);
    struct heapwire_error problem;
    if (!given.no_browser && browser_open(viewer_server_url(server), &problem) < 0)
        terminal_line(&call->log, STYLE_WARNING, "Open that URL in a browser (%s).", problem.message);
    if (call->log.interactive) terminal_line(&call->log, STYLE_DIM, "Ctrl-C ends the viewer.");
    int rc = invocation_await_stop(call);
    viewer_server_stop(server);
    return rc;
}

const struct command command_view = {
    .name = "view",
    .arguments = "[S]",
    .max_words = 1,
    .summary = "Explore sessions in a browser, also while they are live",
    .details = "It prints the viewer's URL, opens that in the program that BROWSER names or else with xdg-open, and "
               "serves until SIGINT or SIGTERM.",
    .examples = "heapwire view\nheapwire view level1 --collector workstation:7719 --no-browser",
    .options = options,
    .role = COMMAND_SHOWS,
    .run = run,
};
