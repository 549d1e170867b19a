#include "server/ingest/capture.h"

#include <inttypes.h>
#include <uv.h>

#include "proto/base/numbers.h"
#include "proto/base/units.h"
#include "proto/os/clock.h"
#include "proto/wire/hook_spec.h"
#include "proto/wire/message.h"
#include "server/hooks/inspector.h"
#include "server/ingest/decode/batch.h"
#include "server/ingest/decode/definitions.h"
#include "server/ingest/fold/keeper.h"
#include "server/ingest/write/disk_room.h"
#include "server/ingest/write/reports.h"
#include "server/ingest/write/session_row.h"
#include "server/ingest/write/spare_space.h"

enum { COMMIT_INTERVAL_NS = 500000000, SNAPSHOT_PATIENCE_MS = 30000, SNAPSHOT_POLL_MS = 2 };
static const uint64_t DEFAULT_MAX_MEMORY_BYTES = (uint64_t)8 << 30;

struct capture {
    /* The ingest thread would win a plain mutex back at once, every time. Whoever waits for `mutex` holds `turn`. */
    uv_mutex_t turn, mutex;
    struct store *store;
    struct spare_space spare_space;
    struct disk_room disk_room;
    uint64_t max_file_bytes, max_memory_bytes;

    uv_rwlock_t resolver_use; /* Held for writing to close it. */
    struct resolver *resolver;
    struct inspector *inspector;
    bool captures_heap;

    struct model model;
    struct definitions definitions;
    struct batch batch;
    struct reports reports;
    struct taker taker;
    struct keeper *keeper;

    uint64_t committed_at_ns;
    bool uncommitted, ended, told_of_unknown_events;
    struct heapwire_error failure; /* Set when memory and the store may no longer agree. */
};

static void lock(struct capture *c)
{
    uv_mutex_lock(&c->turn);
    uv_mutex_lock(&c->mutex);
    uv_mutex_unlock(&c->turn);
}

static void unlock(struct capture *c)
{
    uv_mutex_unlock(&c->mutex);
}

static int flush_parts(struct capture *c, struct heapwire_error *err)
{
    struct model *m = &c->model;
    const struct counts *n = &m->counts;
    const struct reports *reports = &c->reports;
    TRY(definitions_flush(&c->definitions, &m->recorder, err));
    TRY(recorder_flush(&m->recorder, err));
    TRY(unmatched_flush(&m->unmatched, &m->recorder, err));
    TRY(store_run(c->store, STMT_UPDATE_EVIDENCE, err,
                  VALUES(value_number(n->ambiguous_frees),
                         value_number(reports->peak_private_bytes - reports->first_private_bytes),
                         value_number(reports->static_bytes))));
    TRY(failures_flush(&m->failures, c->store, err));
    /* The end lies past the last event. */
    uint64_t duration_ns = max_u64(m->now_ns + 1, reports->clock_ns);
    return store_run(c->store, STMT_UPDATE_COUNTS, err,
                     VALUES(value_number(duration_ns), value_number(n->events), value_number(reports->lost_event_count),
                            value_number(n->unmatched_frees), value_number(n->superseded),
                            value_number(n->custom_superseded), value_number(n->late_frees), value_number(n->frames),
                            value_number(n->wait_ns), value_number(m->failures.count),
                            value_number(recorder_now(&m->recorder, 0).position)));
}

/* Brings the store up to date, without committing. */
static int flush(struct capture *c, struct heapwire_error *err)
{
    if (!c->failure.code) flush_parts(c, &c->failure);
    return c->failure.code ? (*err = c->failure).code : 0;
}

static int create_file(struct capture *c, const struct capture_options *options, struct heapwire_error *err)
{
    struct arena arena = {0};
    char *draft_path = arena_printf(&arena, "%s-new", options->path);
    int rc = draft_path ? spare_space_take(&c->spare_space, draft_path, err) : error_no_memory(err);
    if (rc == 0)
        rc = session_row_create(options->path, draft_path, options->session_id, options->process, options->begin, err);
    arena_free(&arena);
    return rc < 0 ? rc : store_open(options->path, STORE_RECORD, &c->store, err);
}

static int prepare_snapshots(struct capture *c, const struct capture_options *options, struct heapwire_error *err)
{
    struct taker *t = &c->taker;
    *t = (struct taker){.model = &c->model,
                        .resolver = c->resolver,
                        .reports = &c->reports,
                        .command = options->command,
                        .command_context = options->command_context,
                        .kinds = options->begin->kinds,
                        .agent_takes_them = options->begin->takes_snapshots,
                        .is_recorded = options->process->is_recorded,
                        .has_other_malloc = options->process->has_other_malloc};
    ProtobufCBinaryData pools = options->begin->scan_pools;
    if (pools.len >= sizeof t->pools) return error_set(err, HEAPWIRE_EPROTO, "the list of pools to scan is too long");
    if (pools.len) memcpy(t->pools, pools.data, pools.len);
    return 0;
}

static int start(struct capture *c, const struct capture_options *options, struct heapwire_error *err)
{
    enum { DEFAULT_PAGE_BYTES = 4096 };
    uint32_t page_bytes = options->process->page_bytes ? options->process->page_bytes : DEFAULT_PAGE_BYTES;
    if (page_bytes & (page_bytes - 1))
        return error_set(err, HEAPWIRE_EPROTO, "a page size of %" PRIu32 " is no power of two", page_bytes);
    struct keep keep;
    TRY(keeper_choose(options->begin, options->keep, &keep, err));
    TRY(create_file(c, options, err));
    TRY(keeper_open(c->store, keep, page_bytes, &c->keeper, err));
    TRY(store_begin(c->store, err));
    uint32_t block_records = options->block_records ? options->block_records : BLOCK_RECORDS;
    TRY(model_init(&c->model, c->store, page_bytes, block_records, err));
    c->model.unmatched.began_late = options->begin->late;
    c->committed_at_ns = uv_hrtime();
    TRY(resolver_open(c->store, options->symbol_dirs, &c->resolver, err));
    resolver_follow_process(c->resolver, message_live_process_id(options->process));
    c->captures_heap = options->begin->kinds & HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP;
    TRY(prepare_snapshots(c, options, err));
    return inspector_open(options->process, options->symbol_dirs, &c->inspector, err);
}

int capture_open(const struct capture_options *options, struct capture **out, struct heapwire_error *err)
{
    struct capture *c = calloc(1, sizeof *c);
    if (!c || uv_mutex_init(&c->turn) || uv_mutex_init(&c->mutex) || uv_rwlock_init(&c->resolver_use)) {
        free(c);
        return error_no_memory(err);
    }
    disk_room_watch(&c->disk_room, options->path);
    c->max_file_bytes = options->max_file_bytes;
    c->max_memory_bytes = options->max_memory_bytes ? options->max_memory_bytes : DEFAULT_MAX_MEMORY_BYTES;
    int rc = start(c, options, err);
    if (rc < 0) {
        capture_close(c);
        return rc;
    }
    *out = c;
    return 0;
}

static int check_limits(struct capture *c, struct heapwire_error *err)
{
    char text[UNITS_TEXT_BYTES];
    uint64_t model_bytes = model_memory_bytes(&c->model);
    TRY(disk_room_check(&c->disk_room, c->store, model_bytes, err));
    if (model_bytes + tag_table_memory_bytes(&c->definitions.tags) > c->max_memory_bytes)
        return error_set(err, HEAPWIRE_ELIMIT,
                         "the session's live blocks and stacks passed the memory limit of %s (--max-session-memory)",
                         units_format_size(text, c->max_memory_bytes));
    if (!c->max_file_bytes) return 0;
    uint64_t size_bytes;
    TRY(store_size(c->store, &size_bytes, err));
    if (size_bytes < c->max_file_bytes) return 0;
    return error_set(err, HEAPWIRE_ELIMIT, "the session reached the size limit of %s (--max-session-size)",
                     units_format_size(text, c->max_file_bytes));
}

static int add_events(struct capture *c, const Heapwire__Events *events, struct heapwire_error *err)
{
    static const char unknown[] =
        "the agent is newer than the collector that recorded this, which skipped some of its events";
    struct model *m = &c->model;
    c->reports.said_goodbye = false;
    TRY(batch_apply(&c->batch, events, m, err));
    if (m->recorder.failure.code) return (*err = m->recorder.failure).code;
    if ((m->recorder.block.next_id + WIRE_MAX_EVENTS * (uint64_t)2) >> HEAP_ID_BITS)
        return error_set(err, HEAPWIRE_ELIMIT, "the session reached the limit of 2^%d allocations", HEAP_ID_BITS);
    if (!m->counts.unknown_events || c->told_of_unknown_events) return 0;
    c->told_of_unknown_events = true;
    return reports_add_notice(&c->reports, (ProtobufCBinaryData){sizeof unknown - 1, (uint8_t *)unknown}, false,
                              c->store, err);
}

static int add_definitions(struct capture *c, const Heapwire__Definitions *d, struct heapwire_error *err)
{
    TRY(definitions_add(&c->definitions, d, &c->model.recorder, c->resolver, err));
    for (size_t i = 0; c->captures_heap && i < d->n_modules; i++)
        TRY(inspector_note_module(c->inspector, d->modules[i], err));
    return 0;
}

static int add_hooked_functions(struct capture *c, const Heapwire__HookedFunctions *hooked, struct heapwire_error *err)
{
    TRY(inspector_add_hooked(c->inspector, hooked, err));
    for (size_t i = 0; i < hooked->n_custom; i++)
        TRY(unmatched_note_hooked(&c->model.unmatched, hooked->custom[i]->allocator, err));
    c->taker.has_other_malloc |= hooked->n_heap != 0;
    return hooked->n_heap ? store_run(c->store, STMT_SET_OTHER_MALLOC, err, NO_VALUES) : 0;
}

static int add_notice(struct capture *c, const Heapwire__Notice *notice, struct heapwire_error *err)
{
    size_t length = strlen(HOOK_SPEC_FAILURE);
    TRY(reports_add_notice(&c->reports, notice->text, notice->calls_unseen != 0, c->store, err));
    bool is_of_hook = notice->text.len >= length && memcmp(notice->text.data, HOOK_SPEC_FAILURE, length) == 0;
    c->reports.misses_calls |= notice->calls_unseen && !is_of_hook;
    return notice->calls_unseen && is_of_hook ? reports_doubt_frees(&c->reports, true, c->store, err) : 0;
}

static int warn_of_copies(void *capture, const char *text, bool is_custom, struct heapwire_error *err)
{
    struct capture *c = capture;
    TRY(reports_add_notice(&c->reports, (ProtobufCBinaryData){strlen(text), (uint8_t *)text}, true, c->store, err));
    return reports_doubt_frees(&c->reports, is_custom, c->store, err);
}

static int apply(struct capture *c, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    switch (message->message_case) {
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_EVENTS: return add_events(c, message->events, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_DEFINITIONS: return add_definitions(c, message->definitions, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_HOOKED_FUNCTIONS:
        return add_hooked_functions(c, message->hooked_functions, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_GAP: return reports_add_gap(&c->reports, message->gap, c->store, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_SAMPLE:
        return reports_add_sample(&c->reports, message->sample, c->store, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_NOTICE: return add_notice(c, message->notice, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_HEARTBEAT:
        reports_note_time(&c->reports, message->heartbeat->time_ns);
        return 0;
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_GOODBYE: reports_note_goodbye(&c->reports, message->goodbye); return 0;
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_BEGIN:
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_END:
        TRY(definitions_flush(&c->definitions, &c->model.recorder, err));
        return taker_apply(&c->taker, message, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_MORE_BLOCKS:
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_OWN_BLOCKS:
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_PART: return taker_apply(&c->taker, message, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_BEGIN:
        return error_set(err, HEAPWIRE_EPROTO, "a capture begins within another");
    default: return 0;
    }
}

int capture_apply(struct capture *c, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    lock(c);
    c->uncommitted = true;
    int rc = c->failure.code ? (*err = c->failure).code : apply(c, message, err);
    /* A bad message is found before it changes anything by halves. Any other failure may have. */
    if (rc < 0 && rc != HEAPWIRE_EPROTO) c->failure = *err;
    if (rc == 0 && message->message_case != HEAPWIRE__AGENT_MESSAGE__MESSAGE_GOODBYE) rc = check_limits(c, err);
    if (rc < 0) c->reports.said_goodbye = false;
    unlock(c);
    return rc;
}

static int advance_window(struct capture *c, struct heapwire_error *err)
{
    if (!c->keeper) return 0;
    struct keeper_facts facts = {.now_ns = max_u64(c->model.now_ns, c->reports.clock_ns),
                                 .held_position = taker_held_position(&c->taker),
                                 .model_bytes = model_memory_bytes(&c->model)};
    return keeper_advance(c->keeper, &c->model.recorder, facts, err);
}

int capture_tick(struct capture *c, struct heapwire_error *err)
{
    uint64_t now_ns = uv_hrtime();
    if (now_ns - c->committed_at_ns < COMMIT_INTERVAL_NS && !keeper_is_due(c->keeper, c->model.now_ns)) return 0;
    c->committed_at_ns = now_ns;
    lock(c);
    /* Even with no new message there may be new symbols. */
    int rc = c->uncommitted || c->failure.code ? flush(c, err) : 0;
    if (rc == 0) rc = inspector_collect(c->inspector, warn_of_copies, c, err);
    if (rc == 0) rc = advance_window(c, err);
    if (rc == 0) rc = store_commit(c->store, true, err);
    if (rc < 0) c->failure = *err;
    c->uncommitted = false;
    unlock(c);
    return rc;
}

int capture_wait_for_symbols(struct capture *c, struct heapwire_error *err)
{
    uv_rwlock_rdlock(&c->resolver_use);
    int rc = c->resolver ? resolver_wait(c->resolver, err) : 0;
    uv_rwlock_rdunlock(&c->resolver_use);
    if (rc == 0) return 0;
    lock(c);
    if (!c->failure.code) c->failure = *err;
    unlock(c);
    return rc;
}

int capture_await_symbols(struct capture *c, resolver_waiting_fn *waiting, void *context, struct heapwire_error *err)
{
    uv_rwlock_rdlock(&c->resolver_use);
    int rc = c->resolver ? resolver_await(c->resolver, waiting, context, err) : 0;
    uv_rwlock_rdunlock(&c->resolver_use);
    return rc;
}

bool capture_describe_download(struct capture *c, char activity[SYMBOLS_ACTIVITY_BYTES])
{
    if (uv_rwlock_tryrdlock(&c->resolver_use) < 0) return false;
    bool downloads = c->resolver && resolver_describe_download(c->resolver, activity);
    uv_rwlock_rdunlock(&c->resolver_use);
    return downloads;
}

void capture_stop_downloads(struct capture *c)
{
    if (uv_rwlock_tryrdlock(&c->resolver_use) < 0) return;
    if (c->resolver) resolver_stop_downloads(c->resolver);
    uv_rwlock_rdunlock(&c->resolver_use);
}

static void free_tables(struct capture *c)
{
    taker_drop_current(&c->taker);
    keeper_close(c->keeper);
    c->keeper = NULL;
    model_free(&c->model);
    definitions_free(&c->definitions);
    batch_free(&c->batch);
}

static int commit_end(struct capture *c, enum end_cause cause, const char *detail, struct heapwire_error *err)
{
    TRY(store_stop_recording(c->store, err));
    TRY(flush(c, err));
    TRY(inspector_collect(c->inspector, warn_of_copies, c, err));
    TRY(recorder_checkpoint(&c->model.recorder, err));
    reports_explain_end(&c->reports, &cause, &detail);
    TRY(c->reports.said_goodbye ? session_row_end_with_goodbye(c->store, &c->reports.goodbye, err)
                                : session_row_end(c->store, cause, detail, err));
    return store_commit(c->store, true, err);
}

int capture_end(struct capture *c, enum end_cause cause, const char *detail, struct survivors *survivors,
                struct heapwire_error *err)
{
    /* Symbols can take long, so the events are made safe first, and queries go on meanwhile. */
    c->committed_at_ns = 0;
    int rc = capture_tick(c, err);
    if (rc == 0) rc = inspector_finish(c->inspector, err);
    if (rc == 0) rc = capture_wait_for_symbols(c, err);
    uv_rwlock_wrlock(&c->resolver_use);
    resolver_close(c->resolver);
    c->resolver = NULL;
    uv_rwlock_wrunlock(&c->resolver_use);

    lock(c);
    if (rc == 0) rc = commit_end(c, cause, detail, err);
    if (rc == 0) rc = model_take_survivors(&c->model, survivors, err);
    free_tables(c);
    c->ended = true;
    return rc;
}

void capture_release_spare_space(struct capture *c)
{
    spare_space_release(&c->spare_space);
}

int capture_pause(struct capture *c, bool *has_ended, struct heapwire_error *err)
{
    lock(c);
    *has_ended = c->ended;
    /* A reader's failure can cost the store its transaction, and with it symbols that no message has followed. */
    bool may_differ = c->uncommitted || c->failure.code || store_rollback_count(c->store);
    return !c->ended && may_differ ? flush(c, err) : 0;
}

void capture_resume(struct capture *c)
{
    unlock(c);
}

struct store *capture_store(const struct capture *c)
{
    return c->store;
}

int capture_copy_survivors(const struct capture *c, struct survivors *out, struct heapwire_error *err)
{
    return model_copy_survivors(&c->model, out, err);
}

int capture_commit(struct capture *c, struct heapwire_error *err)
{
    return store_commit(c->store, true, err) < 0 ? (c->failure = *err).code : 0;
}

int capture_take_snapshot(struct capture *c, const Heapwire__SnapshotQuery *query, resolver_waiting_fn *waiting,
                          void *context, uint64_t *number, struct heapwire_error *err)
{
    static const char ended[] = "the session ended before the title took the snapshot";
    const struct taker *t = &c->taker;
    uint32_t command = 0;
    uint64_t since_ms = clock_now_ms();
    lock(c);
    int rc = c->ended ? error_set(err, HEAPWIRE_EFAILED, ended) : taker_order(&c->taker, query, &command, err);
    while (rc == 0 && t->outcome.command < command) {
        if (t->current) since_ms = clock_now_ms();
        if (c->ended) rc = error_set(err, HEAPWIRE_EFAILED, ended);
        if (clock_now_ms() - since_ms > SNAPSHOT_PATIENCE_MS)
            rc = error_set(err, HEAPWIRE_EFAILED, "%d s passed before the title began the snapshot",
                           SNAPSHOT_PATIENCE_MS / 1000);
        unlock(c);
        uv_sleep(SNAPSHOT_POLL_MS);
        if (rc == 0) rc = waiting(context, "taking the snapshot", err);
        lock(c);
    }
    *number = t->outcome.number;
    if (rc == 0 && !*number) rc = (*err = t->outcome.reason).code;
    unlock(c);
    return rc;
}

int capture_await_snapshot(struct capture *c, resolver_waiting_fn *waiting, void *context, struct heapwire_error *err)
{
    for (uint64_t awaited_ms = 0;; uv_sleep(SNAPSHOT_POLL_MS)) {
        lock(c);
        uint64_t begun_ms = c->taker.current ? c->taker.begun_ms : 0;
        unlock(c);
        if (!awaited_ms) awaited_ms = begun_ms;
        if (!begun_ms || begun_ms != awaited_ms || clock_now_ms() - begun_ms > SNAPSHOT_PATIENCE_MS) return 0;
        TRY(waiting(context, "waiting for a snapshot", err));
    }
}

bool capture_has_failed(struct capture *c)
{
    lock(c);
    bool failed = c->failure.code != 0;
    unlock(c);
    return failed;
}

int capture_rename(struct capture *c, const char *name, struct heapwire_error *err)
{

    lock(c);
    int rc = c->ended ? 0 : flush(c, err);
    if (rc == 0) rc = session_row_rename(c->store, name, err);
    if (rc == 0 && !c->ended) rc = store_commit(c->store, true, err);
    if (rc < 0 && !c->ended) c->failure = *err;
    unlock(c);

    return rc < 0 ? rc : store_sync(c->store, err);
}

void capture_close(struct capture *c)
{
    if (!c) return;
    inspector_close(c->inspector);
    resolver_close(c->resolver);
    free_tables(c);
    store_release(c->store);
    spare_space_release(&c->spare_space);
    uv_rwlock_destroy(&c->resolver_use);
    uv_mutex_destroy(&c->mutex);
    uv_mutex_destroy(&c->turn);
    free(c);
}
