#include "server/store/syncer.h"

#include <uv.h>

#include "proto/base/error.h"
#include "proto/os/clock.h"
#include "proto/os/system.h"

enum {
    PASS_INTERVAL_MS = 900, /* Every second commit. */
    LONG_LOG_PAGES = 1000,  /* Where SQLite itself would make a checkpoint. */
    WRITING_PER_WAIT = 30,  /* The writer waits for the disk about one part in so many of its time. */
};

struct syncer {
    /* The writer's. */
    struct store *writer;
    int log_pages;
    uint64_t most_log_pages; /* 0 for no limit. */
    bool has_unsynced_commit, has_thread;
    uint64_t pass_began_ms, log_began_ms;
    uv_thread_t thread;

    uv_mutex_t store_mutex;
    struct store *store; /* NULL once stopped. */

    uv_mutex_t mutex;
    uv_cond_t changed;
    enum pass { PASS_NONE, PASS_SYNC, PASS_CHECKPOINT } pass; /* What the thread has been given to do. */
    bool stopping;
    struct commit_counts commits;
    bool has_checkpoint; /* The last pass left little for the writer to copy, */
    uint64_t pass_ms;    /* and took so long. */
    struct heapwire_error failure;
};

static int note_commit(void *syncer, sqlite3 *db, const char *name, int log_pages)
{
    (void)db, (void)name;
    struct syncer *y = syncer;
    y->log_pages = log_pages;
    y->has_unsynced_commit = true;
    uv_mutex_lock(&y->mutex);
    y->commits.made++;
    uv_mutex_unlock(&y->mutex);
    return SQLITE_OK;
}

/* The OS reports a failed write once and may drop its pages, so a later sync that succeeds proves nothing. Needs
 * store_mutex. */
static int sync_file(struct syncer *y, int which, struct heapwire_error *err)
{
    int rc = y->store ? store_sync_file(y->store, which, err) : 0;
    uv_mutex_lock(&y->mutex);
    if (rc < 0 && !y->failure.code) y->failure = *err;
    if (y->failure.code) rc = (*err = y->failure).code;
    uv_mutex_unlock(&y->mutex);
    return rc;
}

/* A reader or a full disk may keep pages from being copied. They are safe in the log. */
static bool make_pass(struct syncer *y, enum pass pass)
{
    struct heapwire_error err;
    int log_pages = 0, copied_pages = -1;
    uv_mutex_lock(&y->store_mutex);
    bool has_checkpoint =
        sync_file(y, SQLITE_FCNTL_JOURNAL_POINTER, &err) == 0 && pass == PASS_CHECKPOINT &&
        sqlite3_wal_checkpoint_v2(y->store->db, NULL, SQLITE_CHECKPOINT_PASSIVE, &log_pages, &copied_pages) == 0 &&
        sync_file(y, SQLITE_FCNTL_FILE_POINTER, &err) == 0 && copied_pages == log_pages;
    uv_mutex_unlock(&y->store_mutex);
    return has_checkpoint;
}

static void run(void *syncer)
{
    struct syncer *y = syncer;
    uv_mutex_lock(&y->mutex);
    while (!y->stopping) {
        enum pass pass = y->pass;
        if (pass == PASS_NONE) {
            uv_cond_wait(&y->changed, &y->mutex);
            continue;
        }
        uint64_t commit_count = y->commits.made;
        uv_mutex_unlock(&y->mutex);
        uint64_t since_ms = clock_now_ms();
        bool has_checkpoint = make_pass(y, pass);
        uv_mutex_lock(&y->mutex);
        if (!y->failure.code) y->commits.synced = commit_count;
        y->has_checkpoint = has_checkpoint;
        y->pass_ms = clock_now_ms() - since_ms;
        y->pass = PASS_NONE;
        uv_cond_broadcast(&y->changed);
    }
    uv_mutex_unlock(&y->mutex);
}

static int start(struct syncer *y, struct heapwire_error *err)
{
    TRY(store_open(y->writer->path, STORE_WRITE, &y->store, err));
    int code = uv_thread_create(&y->thread, run, y);
    if (code < 0)
        return error_set(err, HEAPWIRE_EFAILED, "cannot start a thread for the disk: %s", system_error_text(code));
    y->has_thread = true;
    sqlite3_wal_hook(y->writer->db, note_commit, y);
    return 0;
}

int syncer_open(struct store *writer, struct syncer **out, struct heapwire_error *err)
{
    struct syncer *y = malloc(sizeof *y);
    if (!y) return error_no_memory(err);
    *y = (struct syncer){.writer = writer, .log_began_ms = clock_now_ms()};
    if (uv_mutex_init(&y->store_mutex) < 0 || uv_mutex_init(&y->mutex) < 0 || uv_cond_init(&y->changed) < 0) {
        free(y);
        return error_no_memory(err);
    }
    int rc = start(y, err);
    if (rc < 0) {
        syncer_close(y);
        return rc;
    }
    *out = y;
    return 0;
}

/* SQLite starts the log over in a transaction that begins with all of it in the file. */
static void copy_rest_of_log(struct syncer *y)
{
    if (sqlite3_wal_checkpoint_v2(y->writer->db, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL) == SQLITE_OK)
        y->log_began_ms = clock_now_ms();
}

void syncer_limit_log(struct syncer *y, uint64_t page_count)
{
    y->most_log_pages = page_count;
}

static void await_pass(struct syncer *y)
{
    uv_mutex_lock(&y->mutex);
    while (y->pass != PASS_NONE) uv_cond_wait(&y->changed, &y->mutex);
    y->has_checkpoint = false;
    uv_mutex_unlock(&y->mutex);
}

int syncer_commit(struct syncer *y, struct heapwire_error *err)
{
    /* This comes before the commit, which is then known to have pages that no pass has seen. Older SQLites can lose
     * pages if a checkpoint begins while another connection starts the log over. */
    uv_mutex_lock(&y->mutex);
    uint64_t now_ms = clock_now_ms();
    int rc = y->failure.code ? (*err = y->failure).code : 0;
    bool is_idle = y->pass == PASS_NONE;
    bool restarts = is_idle && y->has_checkpoint && now_ms - y->log_began_ms >= WRITING_PER_WAIT * y->pass_ms;
    if (restarts) y->has_checkpoint = false;
    uv_mutex_unlock(&y->mutex);
    TRY(rc);

    int old_log_pages = y->log_pages;
    TRY(store_run(y->writer, STMT_COMMIT, err, NO_VALUES));
    if (y->most_log_pages && y->has_unsynced_commit && (uint64_t)y->log_pages >= y->most_log_pages) {
        await_pass(y);
        restarts = true;
    }
    if (restarts) copy_rest_of_log(y);
    TRY(store_begin(y->writer, err));

    bool is_long = !restarts && y->log_pages > old_log_pages && y->log_pages >= LONG_LOG_PAGES;
    if (!is_idle || !y->has_unsynced_commit || (!is_long && now_ms - y->pass_began_ms < PASS_INTERVAL_MS)) return 0;
    y->has_unsynced_commit = false;
    y->pass_began_ms = now_ms;
    uv_mutex_lock(&y->mutex);
    y->pass = is_long ? PASS_CHECKPOINT : PASS_SYNC;
    uv_cond_signal(&y->changed);
    uv_mutex_unlock(&y->mutex);
    return 0;
}

struct commit_counts syncer_count_commits(struct syncer *y)
{
    uv_mutex_lock(&y->mutex);
    struct commit_counts counts = y->commits;
    uv_mutex_unlock(&y->mutex);
    return counts;
}

int syncer_sync(struct syncer *y, struct heapwire_error *err)
{
    uv_mutex_lock(&y->store_mutex);
    int rc = sync_file(y, SQLITE_FCNTL_JOURNAL_POINTER, err);
    uv_mutex_unlock(&y->store_mutex);
    return rc;
}

static void end_thread(struct syncer *y)
{
    if (!y->has_thread) return;
    y->has_thread = false;
    sqlite3_wal_hook(y->writer->db, NULL, NULL);
    uv_mutex_lock(&y->mutex);
    y->stopping = true;
    uv_cond_signal(&y->changed);
    uv_mutex_unlock(&y->mutex);
    uv_thread_join(&y->thread);
}

int syncer_stop(struct syncer *y, struct heapwire_error *err)
{
    end_thread(y);
    uv_mutex_lock(&y->store_mutex);
    int rc = sync_file(y, SQLITE_FCNTL_JOURNAL_POINTER, err);
    store_release(y->store);
    y->store = NULL;
    uv_mutex_unlock(&y->store_mutex);
    return rc;
}

void syncer_close(struct syncer *y)
{
    if (!y) return;
    end_thread(y);
    store_release(y->store);
    uv_cond_destroy(&y->changed);
    uv_mutex_destroy(&y->mutex);
    uv_mutex_destroy(&y->store_mutex);
    free(y);
}
