/* import.c: the `import` command. */
#include "proto/base/keep.h"
#include "proto/os/clock.h"
#include "proto/wire/end_cause.h"
#include "server/collector.h"
#include "tools/analysis/base/exit_status.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/session/program.h"
#include "tools/cli/commands/info.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/recording/playback.h"
#include "tools/cli/recording/recording_options.h"
#include "tools/launcher/linux/process.h"

enum { WATCH_MS = 20, EXIT_INTERRUPTED = 130 /* As a shell reports Ctrl-C. */ };

static struct {
    char *name, *keep;
    struct word_list labels, symbol_dirs;
} given;

static const struct option_spec options[] = {
    {"name", OPTION_TEXT, &given.name, "N", .help = "The session's name (default: as it was recorded)"},
    {"label", OPTION_LIST, &given.labels, "KEY=VALUE", .help = "Label the session, to find it as label:KEY=VALUE"},
    RECORDING_KEEP_ROW(given.keep),
    {"symbols", OPTION_LIST, &given.symbol_dirs, "DIR", .help = "Also look here for binaries and debug files"},
    {0},
};

struct import {
    struct invocation *call;
    struct recording_reader reader;
    struct playback playback;
    struct identity_labels labels;
    char run_id[WIRE_TOKEN_BYTES];

    struct process_inheritance inheritance;
    struct progress progress;
    const char *activity;
    uint64_t watched_ms;
    bool is_interrupted;
};

static int read_options(struct import *m)
{
    struct heapwire_error *err = m->call->err;
    TRY(recording_options_check_symbols(m->call, &given.symbol_dirs));
    TRY(identity_choose_name(given.name, NULL, &m->playback.name, err));
    for (size_t i = 0; i < given.labels.count; i++) TRY(identity_add_label(&m->labels, given.labels.items[i], err));
    m->playback.labels = m->labels.text;
    m->playback.keep = given.keep;
    return given.keep ? keep_parse("--keep", given.keep, &(struct keep){0}, err) : 0;
}

static int check_interruption(void *import, struct progress_wait wait, struct heapwire_error *err)
{
    (void)wait;
    struct import *m = import;
    if (!process_was_interrupted(&m->inheritance)) return 0;
    m->is_interrupted = true;
    return error_set(err, HEAPWIRE_EFAILED, "interrupted, so nothing was imported");
}

static int watch(void *import, struct heapwire_error *err)
{
    struct import *m = import;
    if (clock_now_ms() - m->watched_ms < WATCH_MS) return 0;
    m->watched_ms = clock_now_ms();
    Heapwire__Progress state = HEAPWIRE__PROGRESS__INIT;
    state.activity = (char *)m->activity;
    state.done = m->reader.offset;
    state.total = m->reader.file_bytes;
    progress_show(&m->progress, &state);
    return check_interruption(m, (struct progress_wait){0}, err);
}

/* This takes a small part of the time, and finds damage before there is a session. */
static int check_file(struct import *m)
{
    struct recording_reader *r = &m->reader;
    struct heapwire_error *err = m->call->err;
    m->activity = "checking the recording";
    for (struct recorded_message message = {.framed = (const uint8_t *)""}; message.framed;) {
        TRY(watch(m, err));
        TRY(recording_reader_next(r, &message, err));
    }
    if (r->offset == sizeof r->header)
        return error_set(err, HEAPWIRE_EFAILED, "%.700s ends before the capture begins, so it holds no events%s%s",
                         r->path, *r->header.problem ? ": " : "", r->header.problem);
    recording_reader_rewind(r);
    return 0;
}

static int await_session(struct import *m, uint64_t id, const Heapwire__Session **out)
{
    Heapwire__WaitQuery query = HEAPWIRE__WAIT_QUERY__INIT;
    return connection_ask_by_id(m->call, id, &query.base, out);
}

/* What a session that broke off says of the cause. */
static const char *breaking_off(const Heapwire__Session *s)
{
    for (size_t i = 0; i < s->n_warnings; i++)
        if (strstr(s->warnings[i], end_cause_reason(s->end_cause))) return s->warnings[i];
    return s->ending;
}

/* A collector that has reached one of its limits leaves a session that says so, as it does for a title. */
static int check_stored(struct import *m, uint64_t id)
{
    struct heapwire_error *err = m->call->err;
    const Heapwire__Session *s = NULL;
    TRY(await_session(m, id, &s));
    enum end_cause cause = end_cause_of(s);
    if (end_cause_has_goodbye(cause) || cause == END_RECORDING_CUT || cause == END_KILLED) return 0;
    if (cause == END_LIMIT) m->call->exit_status = EXIT_FAILED;
    if (cause == END_LIMIT) return 0;
    return error_set(err, HEAPWIRE_EFAILED, "%.400s %s, and was not imported: %.550s", m->reader.path,
                     cause == END_PROTOCOL_ERROR ? "is damaged" : "could not be stored", breaking_off(s));
}

/* heapwire-run has seen how the process ended, which its agent may not have. */
static int note_exit(struct import *m)
{
    const struct recording_header *header = &m->reader.header;
    if (header->exit != RECORDING_EXIT_CODE && header->exit != RECORDING_EXIT_SIGNAL) return 0;
    Heapwire__ExitStatus status = HEAPWIRE__EXIT_STATUS__INIT;
    if (header->exit == RECORDING_EXIT_SIGNAL) {
        status.how_case = HEAPWIRE__EXIT_STATUS__HOW_SIGNAL;
        status.signal = header->exit_value;
    } else {
        status.how_case = HEAPWIRE__EXIT_STATUS__HOW_EXIT_CODE;
        status.exit_code = header->exit_value;
    }
    Heapwire__RunEndedQuery query = HEAPWIRE__RUN_ENDED_QUERY__INIT;
    query.run_id = m->run_id;
    query.process_id = m->playback.process_id;
    query.status = &status;
    const Heapwire__Response *answer;
    return connection_ask(m->call, &query.base, &answer);
}

static int store(struct import *m)
{
    struct invocation *call = m->call;
    struct playback *p = &m->playback;
    TRY(collector_make_token(m->run_id, call->err));
    TRY(connection_open_for_recording(call, &given.symbol_dirs, &p->peer.address, &p->peer.token));
    connection_watch(call, check_interruption, m);
    p->peer.on_idle = watch;
    p->peer.idle_context = m;
    p->reader = &m->reader;
    p->run_id = m->run_id;
    m->activity = "importing";
    int rc = playback_run(p, call->err);
    progress_end(&m->progress);
    if (rc < 0 && (m->is_interrupted || !p->has_lost_collector)) return rc;
    struct heapwire_error lost = *call->err;
    for (size_t i = 0; i < p->session_ids.count; i++) TRY(check_stored(m, p->session_ids.items[i]));
    if (call->exit_status) return 0;
    return rc < 0 ? (*call->err = lost).code : note_exit(m);
}

/* Another Ctrl-C ends the wait for this. */
static void take_back(struct import *m)
{
    struct invocation *call = m->call;
    struct heapwire_error failure = *call->err;
    if (m->is_interrupted) (void)error_set(&failure, HEAPWIRE_EFAILED, "interrupted, so nothing was imported");
    if (m->is_interrupted) call->failure_status = EXIT_INTERRUPTED;
    for (size_t i = 0; i < m->playback.session_ids.count; i++) {
        uint64_t id = m->playback.session_ids.items[i];
        Heapwire__DeleteQuery query = HEAPWIRE__DELETE_QUERY__INIT;
        const Heapwire__Session *s = NULL;
        if (await_session(m, id, &s) < 0 || connection_ask_by_id(call, id, &query.base, &s) < 0)
            (void)error_set(&failure, failure.code, "%.900s. Session %s may be left: delete it", failure.message,
                            format_id(id).text);
    }
    *call->err = failure;
    if (call->err->code == HEAPWIRE_EINVALID && m->playback.reader) call->failure_status = EXIT_FAILED;
}

static int report(struct import *m)
{
    struct invocation *call = m->call;
    const struct playback *p = &m->playback;
    Heapwire__InfoQuery query = HEAPWIRE__INFO_QUERY__INIT;
    const Heapwire__Session *s = NULL;
    for (size_t i = 0; i < p->session_ids.count; i++) {
        TRY(connection_ask_by_id(call, p->session_ids.items[i], &query.base, &s));
        if (i + 1 < p->session_ids.count)
            terminal_line(&call->log, STYLE_PLAIN, "heapwire: session %s has %s, which the process ran first",
                          format_id(s->id).text, program_name(s));
    }
    if (s) info_print(call, s);
    return 0;
}

static int import(struct import *m)
{
    TRY(read_options(m));
    TRY(recording_reader_open(&m->reader, m->call->words.items[0], m->call->err));
    process_take_signals(&m->inheritance);
    int rc = check_file(m);
    if (rc == 0) rc = store(m);
    progress_end(&m->progress);
    if (rc == 0) return report(m);
    take_back(m);
    return m->call->err->code;
}

static int run(struct invocation *call)
{
    struct import *m = invocation_keep(call, memory_zeroed(1, sizeof *m));
    m->call = call;
    m->progress = progress_begin(&call->log);
    int rc = import(m);
    playback_free(&m->playback);
    recording_reader_close(&m->reader);
    return rc;
}

const struct command command_import = {
    .name = "import",
    .arguments = "FILE",
    .min_words = 1,
    .max_words = 1,
    .summary = "Make a session of a recording",
    .details =
        "FILE is what 'heapwire-run --output' or HEAPWIRE_OUTPUT has recorded. One that is cut short is imported "
        "as far as it goes, and its session is incomplete. It answers as 'info' does.",
    .examples = "heapwire import game.hwr\nheapwire import game.hwr --name soak --symbols build/",
    .options = options,
    .run = run,
};
