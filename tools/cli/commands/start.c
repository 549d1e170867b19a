/* start.c: the `start` command. */
#include "proto/base/keep.h"
#include "tools/analysis/base/exit_status.h"
#include "tools/analysis/base/format.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/output/session.h"
#include "tools/cli/recording/failed_hooks.h"
#include "tools/cli/recording/recording_options.h"
#include "tools/launcher/identity/extent.h"

static struct {
    char *name, *sample, *keep;
    struct option_number kinds;
    struct word_list hooks, scan_pools;
    bool no_snapshot;
} given;

static const struct option_spec options[] = {
    {"name", OPTION_TEXT, &given.name, "N", .help = "The session's name (default: the title's own choice)"},
    {"capture", OPTION_KINDS, &given.kinds, "KINDS", .help = "A list out of heap,virtual,custom (default: all)",
     .suggestions = "heap virtual custom all"},
    RECORDING_HOOK_ROW(given.hooks),
    RECORDING_SCAN_POOL_ROW(given.scan_pools),
    RECORDING_NO_SNAPSHOT_ROW(given.no_snapshot),
    RECORDING_SAMPLE_ROW(given.sample),
    RECORDING_KEEP_ROW(given.keep),
    {0},
};

static int run(struct invocation *call)
{
    if (given.kinds.given && !given.kinds.value)
        return error_set(call->err, HEAPWIRE_EINVALID, "--capture: a capture needs one of heap, virtual and custom");
    struct formatted kinds = format_kinds(given.kinds.value);
    const char *capture = given.kinds.given ? kinds.text : NULL;
    struct hook_list hooks = {0};
    for (size_t i = 0; i < given.hooks.count; i++) TRY(hook_list_add(&hooks, given.hooks.items[i], call->err));
    TRY(hook_list_finish(&hooks, NULL, capture, call->err));
    TRY(recording_options_read_pools(call, &given.scan_pools, NULL, capture, &(struct scan_pools){0}));

    Heapwire__StartQuery query = HEAPWIRE__START_QUERY__INIT;
    query.title = call->words.items[0];
    query.name = given.name ? given.name : "";
    query.kinds = (uint32_t)given.kinds.value;
    query.hooks = given.hooks.items;
    query.n_hooks = given.hooks.count;
    query.scan_pools = given.scan_pools.items;
    query.n_scan_pools = given.scan_pools.count;
    query.no_snapshot = given.no_snapshot;
    if (given.sample) TRY(extent_parse_sample("--sample", given.sample, &query.sample_bytes, call->err));
    if (given.keep) TRY(keep_parse("--keep", given.keep, &(struct keep){0}, call->err));
    query.keep = given.keep ? given.keep : "";
    const Heapwire__Session *s = NULL;
    TRY(connection_ask_session(call, &query.base, &s));
    session_report(call, s, "Started");
    if (failed_hooks_report(call, hooks.text, call->description->sessions, 1)) call->exit_status = EXIT_FAILED;
    if (!call->json) answer_print_next(&call->out, "End it:", answer_command(call, "stop", s->id, ""));
    return 0;
}

const struct command command_start = {
    .name = "start",
    .arguments = "TITLE",
    .min_words = 1,
    .max_words = 1,
    .summary = "Begin a capture in a waiting title",
    .details = "TITLE is an id or a program name from 'heapwire titles'.",
    .examples = "heapwire start game --name level2 --capture heap,custom",
    .options = options,
    .run = run,
};
