/* Opens, commits and ends a capture, and lends it to other threads. */
#include <inttypes.h>

#include "proto/base/numbers.h"
#include "proto/os/clock.h"
#include "proto/wire/message.h"
#include "server/ingest/capture_internal.h"
#include "server/ingest/state/ending.h"
#include "server/ingest/write/session_row.h"

enum { COMMIT_INTERVAL_NS = 500000000, SNAPSHOT_PATIENCE_MS = 30000, SNAPSHOT_POLL_MS = 2 };
static const uint64_t DEFAULT_MAX_MEMORY_BYTES = (uint64_t)8 << 30;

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

/* Commits a capture that is flushed. After a failure it cannot go on. */
static int commit(struct capture *c, struct heapwire_error *err)
{
    int rc = c->uncommitted ? capture_state_save(c, err) : 0;
    if (rc == 0) rc = store_commit(c->store, true, err);
    if (rc < 0) return (c->failure = *err).code;
    c->uncommitted = false;
    return 0;
}

static int open_file_again(struct capture *c, const char *path, struct heapwire_error *err)
{
    char spare_path[FILES_PATH_BYTES];
    files_path(spare_path, "%s-new", path);
    TRY(spare_space_take(&c->spare_space, spare_path, err));
    return store_open(path, STORE_RECORD, &c->store, err);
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
    /* A session that is under way keeps the window that it has, or none, whatever this collector's own is. */
    struct keep keep = {0};
    if (!options->stored || options->stored->message_count == 1)
        TRY(keeper_choose(options->begin, options->keep, &keep, err));
    TRY(options->stored ? open_file_again(c, options->path, err) : create_file(c, options, err));
    TRY(keeper_open(c->store, keep, page_bytes, &c->keeper, err));
    TRY(store_begin(c->store, err));
    if (options->stored) TRY(ending_undo(c->store, err));
    uint32_t block_records = options->block_records ? options->block_records : BLOCK_RECORDS;
    TRY(model_init(&c->model, c->store, page_bytes, block_records, err));
    c->model.unmatched.began_late = options->begin->late;
    c->committed_at_ns = uv_hrtime();
    TRY(resolver_open(c->store, options->symbol_dirs, &c->resolver, err));
    resolver_follow_process(c->resolver, message_live_process_id(options->process));
    c->captures_heap = options->begin->kinds & HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP;
    TRY(prepare_snapshots(c, options, err));
    TRY(inspector_open(options->process, options->symbol_dirs, &c->inspector, err));

    c->has_key = options->stored || options->begin->key.len;
    c->receipts = receipts_make(options->stored ? options->stored->message_count : 1, options->begin->backlog_bytes);
    c->modules = state_writer(c->store, STATE_MODULES);
    c->snapshot = state_writer(c->store, STATE_SNAPSHOT);
    if (options->stored) {
        TRY(capture_state_restore(c, options, err));
        TRY(commit(c, err));
    }
    if (c->has_key) resolver_keep_loads(c->resolver, &c->modules);
    capture_set_link(c, options->command, options->command_context);
    return 0;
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

static int advance_window(struct capture *c, struct heapwire_error *err)
{
    if (!c->keeper) return 0;
    struct keeper_facts facts = {.now_ns = max_u64(c->model.now_ns, c->reports.clock_ns),
                                 .held_position = taker_held_position(&c->taker),
                                 .model_bytes = model_memory_bytes(&c->model)};
    c->uncommitted = true; /* The saved state may rest on blocks that go. */
    c->fold_count++;
    return keeper_advance(c->keeper, &c->model.recorder, facts, err);
}

int capture_tick(struct capture *c, struct heapwire_error *err)
{
    uint64_t now_ns = uv_hrtime();
    bool is_due = receipts_are_due(&c->receipts) || keeper_is_due(c->keeper, c->model.now_ns);
    if (now_ns - c->committed_at_ns < COMMIT_INTERVAL_NS && !is_due) return 0;
    c->committed_at_ns = now_ns;
    lock(c);
    /* Even with no new message there may be new symbols. */
    int rc = c->failure.code ? 0 : capture_collect_warnings(c, err);
    if (rc == 0 && (c->uncommitted || c->failure.code)) rc = flush(c, err);
    if (rc == 0) rc = advance_window(c, err);
    if (rc == 0) rc = commit(c, err);
    if (rc < 0) c->failure = *err;
    if (rc == 0 && c->has_key) receipts_note_commit(&c->receipts, store_count_commits(c->store));
    unlock(c);
    return rc;
}

int capture_commit_now(struct capture *c, struct heapwire_error *err)
{
    c->committed_at_ns = 0;
    return capture_tick(c, err);
}

struct capture_counts capture_count_messages(const struct capture *c)
{
    return (struct capture_counts){c->receipts.applied.count, c->receipts.acknowledged.count};
}

bool capture_has_goodbye(const struct capture *c)
{
    return c->reports.said_goodbye;
}

bool capture_has_stopped(const struct capture *c)
{
    return c->reports.said_goodbye && c->reports.goodbye.cause == HEAPWIRE__GOODBYE__CAUSE__CAUSE_STOPPED;
}

void capture_set_link(struct capture *c, taker_command_fn *command, void *context)
{
    lock(c);
    c->taker.command = command;
    c->taker.command_context = context;
    unlock(c);
}

void capture_want_stop(struct capture *c)
{
    lock(c);
    c->stop_wanted = c->uncommitted = true;
    unlock(c);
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
    state_drop(&c->modules);
    state_drop(&c->snapshot);
}

static int commit_end(struct capture *c, enum end_cause cause, const char *detail, struct heapwire_error *err)
{
    TRY(store_stop_recording(c->store, err));
    TRY(capture_collect_warnings(c, err));
    TRY(flush(c, err));
    TRY(recorder_checkpoint(&c->model.recorder, err));
    reports_explain_end(&c->reports, &cause, &detail);
    TRY(c->reports.said_goodbye ? session_row_end_with_goodbye(c->store, &c->reports.goodbye, err)
                                : session_row_end(c->store, cause, detail, err));
    /* An exec can fail, and the title then goes on. */
    bool may_go_on = c->reports.said_goodbye ? c->reports.goodbye.cause == HEAPWIRE__GOODBYE__CAUSE__CAUSE_EXEC
                                             : delivery_awaits_title(cause);
    if (c->has_key) TRY(may_go_on ? capture_state_save(c, err) : delivery_close(c->store, err));
    return store_commit(c->store, true, err);
}

int capture_end(struct capture *c, enum end_cause cause, const char *detail, struct survivors *survivors,
                struct heapwire_error *err)
{
    /* Symbols can take long, so the events are made safe first, and queries go on meanwhile. */
    int rc = capture_commit_now(c, err);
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

int capture_commit(struct capture *c, struct heapwire_error *err)
{
    return commit(c, err);
}

int capture_take_snapshot(struct capture *c, const Heapwire__SnapshotQuery *query, resolver_waiting_fn *waiting,
                          void *context, uint64_t *number, struct heapwire_error *err)
{
    static const char ended[] = "the session ended before the title took the snapshot";
    const struct taker *t = &c->taker;
    uint32_t command = 0;
    uint64_t since_ms = clock_now_ms();
    lock(c);
    int rc = c->ended ? error_set(err, HEAPWIRE_EFAILED, ended) : taker_prepare_order(&c->taker, query, &command, err);
    if (rc == 0 && c->has_key) {
        /* Whichever collector gets the title's findings must know which pools they are about. */
        c->uncommitted = true;
        rc = flush(c, err) < 0 ? err->code : commit(c, err);
    }
    if (rc == 0) taker_send_order(t, command);
    while (rc == 0 && t->outcome.command < command) {
        if (t->current && (t->command || !c->has_key)) since_ms = clock_now_ms();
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
        bool is_awaited = c->taker.current && (c->taker.command || !c->has_key); /* Not while the title is away. */
        uint64_t begun_ms = is_awaited ? c->taker.begun_ms : 0;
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
    if (rc == 0 && !c->ended) rc = commit(c, err);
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
