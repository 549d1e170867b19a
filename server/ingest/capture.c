#include "server/ingest/capture.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <uv.h>

#include "proto/base/numbers.h"
#include "proto/base/units.h"
#include "proto/wire/end_cause.h"
#include "server/finish/summary.h"
#include "server/ingest/decode/batch.h"
#include "server/ingest/decode/definitions.h"
#include "server/ingest/write/session_row.h"
#include "server/ingest/write/spare_space.h"
#include "server/query/view/coverage.h"

enum { COMMIT_INTERVAL_NS = 500000000, MAX_NOTICES = 64 };
static const uint64_t DEFAULT_MAX_MEMORY_BYTES = (uint64_t)8 << 30;
static const uint64_t MAX_TIME_NS = (uint64_t)1 << 62;

struct capture {
    /* The ingest thread would win a plain mutex back at once, every time. Whoever waits for `mutex` holds `turn`. */
    uv_mutex_t turn, mutex;
    struct store *store;
    struct reserve reserve;
    struct symbol_dirs symbol_dirs;
    uint64_t max_file_bytes, max_memory_bytes;

    uv_rwlock_t resolver_use; /* Held for writing to close it. */
    struct resolver *resolver;

    struct model model;
    struct catalog catalog;
    struct batch batch;
    uint64_t clock_ns; /* The latest time that the agent has told of, apart from events. */
    uint64_t committed_at_ns;
    uint64_t first_private_bytes, peak_private_bytes, static_bytes; /* From the samples. */
    unsigned notice_counts[2];                                      /* By whether they tell of unseen calls. */
    bool uncommitted, ended, told_of_unknown_events;
    struct heapwire_error failure; /* Set when memory and the store may no longer agree. */

    bool said_goodbye;
    Heapwire__Goodbye goodbye;
    Heapwire__ExitStatus exit_status;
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
    TRY(catalog_flush(&c->catalog, &m->recorder, err));
    TRY(recorder_flush(&m->recorder, err));
    TRY(unmatched_flush(&m->unmatched, &m->recorder, err));
    TRY(store_run(c->store, STMT_UPDATE_EVIDENCE, err,
                  VALUES(value_number(n->ambiguous_frees), value_number(c->peak_private_bytes - c->first_private_bytes),
                         value_number(c->static_bytes))));
    TRY(failures_flush(&m->failures, c->store, err));
    /* The end lies past the last event. */
    uint64_t duration_ns = max_u64(m->now_ns + 1, c->clock_ns);
    return store_run(c->store, STMT_UPDATE_COUNTS, err,
                     VALUES(value_number(duration_ns), value_number(n->events), value_number(n->lost_events),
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

/* The file gets its name only once it is a session, so that neither a kill nor a power cut leaves one that fails to
 * open. */
static int create_file(struct capture *c, const struct capture_options *options, struct heapwire_error *err)
{
    size_t size_bytes = strlen(options->path) + sizeof "-new";
    char *draft_path = malloc(size_bytes);
    if (!draft_path) return error_no_memory(err);
    snprintf(draft_path, size_bytes, "%s-new", options->path);
    struct capture_options draft_options = *options;
    draft_options.path = draft_path;

    struct store *draft = NULL;
    int rc = reserve_take(&c->reserve, draft_path, err);
    if (rc == 0) rc = opening_create(&draft_options, &draft, err);
    if (rc == 0) rc = store_sync(draft, err);
    store_release(draft);
    uv_fs_t request;
    int result = rc == 0 ? uv_fs_rename(NULL, &request, draft_path, options->path, NULL) : 0;
    if (rc == 0) uv_fs_req_cleanup(&request);
    if (result < 0) rc = error_set(err, HEAPWIRE_EFAILED, "cannot make %s: %s", options->path, uv_strerror(result));
    if (rc < 0) remove(draft_path);
    free(draft_path);
    return rc < 0 ? rc : store_open(options->path, STORE_RECORD, &c->store, err);
}

static int start(struct capture *c, const struct capture_options *options, struct heapwire_error *err)
{
    enum { DEFAULT_PAGE_BYTES = 4096 };
    uint32_t page_bytes = options->process->page_bytes ? options->process->page_bytes : DEFAULT_PAGE_BYTES;
    if (page_bytes & (page_bytes - 1))
        return error_set(err, HEAPWIRE_EPROTO, "a page size of %" PRIu32 " is no power of two", page_bytes);
    TRY(create_file(c, options, err));
    TRY(store_begin(c->store, err));
    TRY(model_init(&c->model, c->store, page_bytes, err));
    c->model.unmatched.began_late = options->begin->late;
    c->committed_at_ns = uv_hrtime();
    TRY(resolver_open(c->store, c->symbol_dirs, &c->resolver, err));
    resolver_follow_process(c->resolver, options->process->process_id);
    return 0;
}

int capture_open(const struct capture_options *options, struct capture **out, struct heapwire_error *err)
{
    struct capture *c = calloc(1, sizeof *c);
    if (!c || uv_mutex_init(&c->turn) || uv_mutex_init(&c->mutex) || uv_rwlock_init(&c->resolver_use)) {
        free(c);
        return error_no_memory(err);
    }
    c->symbol_dirs = (struct symbol_dirs){options->symbol_dirs, options->symbol_dir_count};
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

static void note_time(struct capture *c, uint64_t time_ns)
{
    c->clock_ns = max_u64(c->clock_ns, min_u64(time_ns, MAX_TIME_NS));
}

static int add_notice(struct capture *c, ProtobufCBinaryData text, bool calls_unseen, struct heapwire_error *err)
{
    if (c->notice_counts[calls_unseen]++ >= MAX_NOTICES) return 0;
    return opening_add_note(c->store, calls_unseen ? "unseen" : "notice", text, err);
}

static int add_gap(struct capture *c, const Heapwire__Gap *gap, struct heapwire_error *err)
{
    uint64_t to_ns = min_u64(gap->to_ns, MAX_TIME_NS);
    char *cause = catalog_string(gap->cause);
    if (!cause) return error_no_memory(err);
    note_time(c, to_ns);
    c->model.counts.lost_events += gap->event_count;
    int rc = store_run(c->store, STMT_INSERT_GAP, err,
                       VALUES(value_number(min_u64(gap->from_ns, to_ns)), value_number(to_ns),
                              value_number(gap->event_count), value_text(cause)));
    free(cause);
    return rc;
}

static int add_sample(struct capture *c, const Heapwire__MemorySample *sample, struct heapwire_error *err)
{
    if (!c->peak_private_bytes) c->first_private_bytes = sample->private_bytes;
    c->peak_private_bytes = max_u64(c->peak_private_bytes, sample->private_bytes);
    c->static_bytes = max_u64(c->static_bytes, sample->static_bytes);
    return store_run(c->store, STMT_PUT_PROCESS_MEMORY, err,
                     VALUES(value_number(min_u64(sample->time_ns, MAX_TIME_NS)), value_number(sample->resident_bytes),
                            value_number(sample->private_bytes)));
}

static int check_limits(struct capture *c, struct heapwire_error *err)
{
    char text[UNITS_TEXT_BYTES];
    if (model_memory_bytes(&c->model) + tag_table_memory_bytes(&c->catalog.tags) > c->max_memory_bytes)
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
    c->said_goodbye = false;
    TRY(batch_apply(&c->batch, events, m, err));
    if (m->recorder.failure.code) return (*err = m->recorder.failure).code;
    if ((m->recorder.block.next_id + WIRE_MAX_EVENTS * (uint64_t)2) >> HEAP_ID_BITS)
        return error_set(err, HEAPWIRE_ELIMIT, "the session reached the limit of 2^%d allocations", HEAP_ID_BITS);
    if (!m->counts.unknown_events || c->told_of_unknown_events) return 0;
    c->told_of_unknown_events = true;
    return add_notice(c, (ProtobufCBinaryData){sizeof unknown - 1, (uint8_t *)unknown}, false, err);
}

static void take_goodbye(struct capture *c, const Heapwire__Goodbye *goodbye)
{
    c->said_goodbye = true;
    c->goodbye = *goodbye;
    c->exit_status = goodbye->status ? *goodbye->status : (Heapwire__ExitStatus)HEAPWIRE__EXIT_STATUS__INIT;
    note_time(c, goodbye->time_ns);
}

static int apply(struct capture *c, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    switch (message->message_case) {
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_EVENTS: return add_events(c, message->events, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_DEFINITIONS:
        return catalog_add(&c->catalog, message->definitions, &c->model.recorder, c->resolver, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_GAP: return add_gap(c, message->gap, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_SAMPLE: return add_sample(c, message->sample, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_NOTICE:
        return add_notice(c, message->notice->text, message->notice->calls_unseen != 0, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_HEARTBEAT: note_time(c, message->heartbeat->time_ns); return 0;
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_GOODBYE: take_goodbye(c, message->goodbye); return 0;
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
    if (rc < 0) c->said_goodbye = false;
    unlock(c);
    return rc;
}

int capture_tick(struct capture *c, struct heapwire_error *err)
{
    uint64_t now_ns = uv_hrtime();
    if (now_ns - c->committed_at_ns < COMMIT_INTERVAL_NS) return 0;
    c->committed_at_ns = now_ns;
    lock(c);
    /* Even with no new message there may be new symbols. */
    int rc = c->uncommitted || c->failure.code ? flush(c, err) : 0;
    if (rc == 0) rc = store_commit(c->store, true, err);
    if (rc < 0) c->failure = *err;
    c->uncommitted = false;
    unlock(c);
    return rc;
}

static int end_from_memory(struct capture *c, const char *cause, const char *detail, struct heapwire_error *err)
{
    TRY(flush(c, err));
    TRY(recorder_checkpoint(&c->model.recorder, err));
    if (c->said_goodbye) {
        TRY(store_run(c->store, STMT_SET_CHILDREN, err,
                      VALUES(value_number(c->goodbye.peak_resident_bytes),
                             value_number(c->goodbye.child_peak_resident_bytes),
                             value_number(c->goodbye.running_child_count))));
        TRY(store_run(c->store, STMT_END_WITH_GOODBYE, err,
                      VALUES(value_text(end_cause_name(end_cause_of_goodbye(c->goodbye.cause))),
                             ending_exit_code(&c->exit_status), ending_signal(&c->exit_status),
                             value_number(c->goodbye.unrecorded_child_count))));
    } else {
        TRY(ending_without_goodbye(c->store, cause, detail, err));
    }
    TRY(store_commit(c->store, true, err));

    struct survivors survivors = {0};
    int rc = model_survivors(&c->model, &survivors, err);
    model_free(&c->model);
    if (rc == 0) rc = ending_summarize(c->store, &survivors, err);
    survivors_free(&survivors);
    return rc < 0 ? rc : store_commit(c->store, false, err);
}

/* Sessions on a full disk fail together. They end one at a time, each giving up its reserve at the last moment, or one
 * would take the space that another has just freed. */
static int end_after_failure(struct capture *c, struct heapwire_error failure, struct heapwire_error *err)
{
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    store_rollback(c->store);
    store_stop_recording(c->store, err); /* The ending is worth trying on a disk that has failed. */
    pthread_mutex_lock(&one_at_a_time);
    reserve_release(&c->reserve);
    int rc = ending_from_store(c->store, c->symbol_dirs, failure.code == HEAPWIRE_ELIMIT ? "limit" : "storage_error",
                               failure.message, err);
    pthread_mutex_unlock(&one_at_a_time);
    return rc;
}

static int wait_for_symbols(struct capture *c, struct heapwire_error *err)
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

int capture_await_symbols(struct capture *c, capture_waiting_fn *waiting, void *context, struct heapwire_error *err)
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

int capture_finish(struct capture *c, const char *cause, const char *detail, struct heapwire_error *err)
{
    /* Symbols can take long, so the events are made safe first, and queries go on meanwhile. */
    c->committed_at_ns = 0;
    int rc = capture_tick(c, err);
    if (rc == 0) rc = wait_for_symbols(c, err);
    uv_rwlock_wrlock(&c->resolver_use);
    resolver_close(c->resolver);
    c->resolver = NULL;
    uv_rwlock_wrunlock(&c->resolver_use);

    lock(c);
    if (rc == 0) rc = store_stop_recording(c->store, err);
    if (rc == 0) rc = end_from_memory(c, cause, detail, err);
    model_free(&c->model);
    catalog_free(&c->catalog);
    batch_free(&c->batch);
    if (rc == 0) {
        reserve_release(&c->reserve);
        store_seal(c->store);
    } else {
        rc = end_after_failure(c, *err, err);
    }
    c->ended = true;
    unlock(c);
    return rc;
}

static int add_snapshot(struct capture *c, struct view *v, struct heapwire_error *err)
{
    if (store_commit(c->store, true, err) < 0) return (c->failure = *err).code;
    TRY(store_open(store_path(c->store), STORE_READ, &v->snapshot, err));
    return store_begin_reading(v->snapshot, err);
}

enum view_extent { VIEW_SUMMARY, VIEW_CONTENTS, VIEW_SNAPSHOT };

static int open_view(struct capture *c, enum view_extent extent, struct view **out, struct heapwire_error *err)
{
    bool with_contents = extent != VIEW_SUMMARY;
    struct survivors survivors = {0};
    struct view *v = NULL;
    lock(c);
    bool is_live = !c->ended;
    int rc = is_live && (c->uncommitted || c->failure.code) ? flush(c, err) : 0;
    if (rc == 0 && is_live && with_contents) rc = model_survivors(&c->model, &survivors, err);
    if (rc == 0) rc = view_of_store(c->store, is_live && with_contents ? &survivors : NULL, &v, err);
    /* The directories change as the capture goes on, so they are read now. What they point to only grows. */
    if (rc == 0) rc = view_need_allocators(v, err);
    bool with_names = rc == 0 && (with_contents || coverage_needs_names(v));
    if (with_names && is_live) rc = view_need_contents(v, err);
    if (rc == 0 && is_live && extent == VIEW_SNAPSHOT) rc = add_snapshot(c, v, err);
    unlock(c);
    survivors_free(&survivors);
    if (rc == 0 && with_names) rc = wait_for_symbols(c, err);
    if (rc == 0) rc = coverage_assess(v, err);
    if (rc < 0) {
        view_close(v);
        return rc;
    }
    *out = v;
    return 0;
}

int capture_view(struct capture *c, struct view **out, struct heapwire_error *err)
{
    return open_view(c, VIEW_CONTENTS, out, err);
}

int capture_snapshot(struct capture *c, struct view **out, struct heapwire_error *err)
{
    return open_view(c, VIEW_SNAPSHOT, out, err);
}

int capture_peek(struct capture *c, struct view **out, struct heapwire_error *err)
{
    return open_view(c, VIEW_SUMMARY, out, err);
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
    char *valid = catalog_string(name);
    if (!valid) return error_no_memory(err);
    lock(c);
    int rc = c->ended ? 0 : flush(c, err);
    if (rc == 0) rc = store_run(c->store, STMT_RENAME, err, VALUES(value_text(valid)));
    if (rc == 0 && !c->ended) rc = store_commit(c->store, true, err);
    if (rc < 0 && !c->ended) c->failure = *err;
    unlock(c);
    free(valid);
    return rc < 0 ? rc : store_sync(c->store, err);
}

void capture_close(struct capture *c)
{
    if (!c) return;
    resolver_close(c->resolver);
    model_free(&c->model);
    catalog_free(&c->catalog);
    batch_free(&c->batch);
    store_release(c->store);
    reserve_release(&c->reserve);
    uv_rwlock_destroy(&c->resolver_use);
    uv_mutex_destroy(&c->mutex);
    uv_mutex_destroy(&c->turn);
    free(c);
}
