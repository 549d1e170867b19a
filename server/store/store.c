#include "server/store/store.h"

#include <errno.h>
#include <stdio.h>

#include "proto/base/error.h"
#include "proto/os/files.h"
#include "server/store/internal.h"
#include "server/store/syncer.h"

enum { SEAL_TIMEOUT_MS = 200 };

int store_fail(struct store *s, const char *action, struct heapwire_error *err)
{
    int code = sqlite3_errcode(s->db);
    if (code == SQLITE_NOMEM || sqlite3_extended_errcode(s->db) == SQLITE_IOERR_NOMEM) return error_no_memory(err);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR)
        return store_damaged(s, err, sqlite3_errmsg(s->db));
    if (code == SQLITE_INTERRUPT) return store_damaged(s, err, "a table is longer than the file");
    int os_error = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(s->db) : 0;
    const char *cause = code == SQLITE_FULL ? "the disk is full"
                        : os_error          ? strerror(os_error)
                                            : sqlite3_errmsg(s->db);
    return error_set(err, HEAPWIRE_EFAILED, "cannot %s %s: %s", action, s->path, cause);
}

bool store_was_busy(const struct heapwire_error *err)
{
    const char *cause = strrchr(err->message, ':');
    return cause && cause[1] && strcmp(cause + 2, sqlite3_errstr(SQLITE_BUSY)) == 0;
}

void store_remove_side_files(const char *path)
{
    static const char *const suffixes[] = {"-wal", "-shm", "-journal"};
    for (size_t i = 0; i < sizeof suffixes / sizeof *suffixes; i++) {
        char side_path[FILES_PATH_BYTES];
        if (files_path(side_path, "%s%s", path, suffixes[i]) == 0) files_remove(side_path);
    }
}

bool store_has_log(const struct store *s)
{
    return files_exists(sqlite3_filename_wal(sqlite3_db_filename(s->db, "main")));
}

struct store *store_retain(struct store *s)
{
    atomic_fetch_add(&s->reference_count, 1);
    return s;
}

void store_release(struct store *s)
{
    if (!s || atomic_fetch_sub(&s->reference_count, 1) > 1) return;
    syncer_close(s->syncer);
    for (int i = 0; i < STMT_COUNT; i++) sqlite3_finalize(s->statements[i]);
    sqlite3_finalize(s->made_statement);
    sqlite3_close(s->db);
    sqlite3_mutex_free(s->mutex);
    free(s);
}

const char *store_path(const struct store *s)
{
    return s->path;
}

int store_size(struct store *s, uint64_t *size_bytes, struct heapwire_error *err)
{
    uint64_t page_count, page_bytes;
    TRY(store_select_number(s, STMT_PAGE_COUNT, &page_count, err, NO_VALUES));
    TRY(store_select_number(s, STMT_PAGE_SIZE, &page_bytes, err, NO_VALUES));
    *size_bytes = page_count * page_bytes;
    return 0;
}

int store_free_bytes(struct store *s, uint64_t *size_bytes, struct heapwire_error *err)
{
    uint64_t page_count, page_bytes;
    TRY(store_select_number(s, STMT_FREE_PAGE_COUNT, &page_count, err, NO_VALUES));
    TRY(store_select_number(s, STMT_PAGE_SIZE, &page_bytes, err, NO_VALUES));
    *size_bytes = page_count * page_bytes;
    return 0;
}

int store_make_shrinkable(struct store *s, struct heapwire_error *err)
{
    TRY(store_run(s, STMT_ALLOW_SHRINKING, err, NO_VALUES));
    return store_run(s, STMT_REBUILD, err, NO_VALUES);
}

int store_shrink(struct store *s, uint64_t size_bytes, struct heapwire_error *err)
{
    for (uint64_t last_bytes = UINT64_MAX, file_bytes;; last_bytes = file_bytes) {
        TRY(store_size(s, &file_bytes, err));
        if (file_bytes <= size_bytes || file_bytes >= last_bytes) return 0;
        TRY(store_run(s, STMT_SHRINK, err, NO_VALUES));
    }
}

int store_limit_log(struct store *s, uint64_t size_bytes, struct heapwire_error *err)
{
    uint64_t page_bytes;
    TRY(store_select_number(s, STMT_PAGE_SIZE, &page_bytes, err, NO_VALUES));
    syncer_limit_log(s->syncer, size_bytes / page_bytes);
    TRY(store_run(s, STMT_LEAVE_FREED_PAGES, err, NO_VALUES));
    return store_run(s, STMT_TRUNCATE_LOG, err, NO_VALUES);
}

unsigned store_hold(struct store *s)
{
    unsigned hold = atomic_load(&s->hold_age) % 2;
    atomic_fetch_add(&s->hold_counts[hold], 1);
    return hold;
}

void store_drop_hold(struct store *s, unsigned hold)
{
    atomic_fetch_sub(&s->hold_counts[hold], 1);
}

void store_age_holds(struct store *s)
{
    atomic_fetch_add(&s->hold_age, 1);
}

bool store_has_older_holds(const struct store *s)
{
    return atomic_load(&s->hold_counts[(atomic_load(&s->hold_age) + 1) % 2]) != 0;
}

uint64_t store_written_bytes(const struct store *s)
{
    return atomic_load(&s->written_bytes);
}

void store_lock(struct store *s)
{
    atomic_fetch_add(&s->waiting_count, 1);
    sqlite3_mutex_enter(s->mutex);
    atomic_fetch_sub(&s->waiting_count, 1);
}

void store_unlock(struct store *s)
{
    sqlite3_mutex_leave(s->mutex);
}

int store_begin(struct store *s, struct heapwire_error *err)
{
    return store_run(s, STMT_BEGIN, err, NO_VALUES);
}

/* A transaction takes its moment from its first read. */
int store_try_reading(struct store *s)
{
    int result = sqlite3_exec(s->db, schema_statements[STMT_BEGIN_READING], NULL, NULL, NULL);
    return result ? result : sqlite3_exec(s->db, schema_statements[STMT_DATA_VERSION], NULL, NULL, NULL);
}

int store_begin_reading(struct store *s, struct heapwire_error *err)
{
    sqlite3_mutex_enter(s->mutex);
    s->step_count = 0;
    int rc = !sqlite3_get_autocommit(s->db) || store_try_reading(s) == SQLITE_OK ? 0 : store_fail(s, "read", err);
    sqlite3_mutex_leave(s->mutex);
    return rc;
}

int store_commit(struct store *s, bool begin_again, struct heapwire_error *err)
{
    store_lock(s);
    bool goes_on_recording = s->is_recording && begin_again;
    int rc = goes_on_recording ? syncer_commit(s->syncer, err) : store_run(s, STMT_COMMIT, err, NO_VALUES);
    if (rc == 0 && begin_again && !goes_on_recording) rc = store_begin(s, err);
    sqlite3_mutex_leave(s->mutex);
    return rc;
}

/* Through SQLite's descriptor, for the reason that check_header() in open.c gives. */
int store_sync_file(struct store *s, int which, struct heapwire_error *err)
{
    sqlite3_file *file = NULL;
    int os_error = EIO;
    sqlite3_mutex_enter(s->mutex);
    sqlite3_file_control(s->db, "main", which, &file);
    bool is_open = file && file->pMethods;
    bool is_synced = is_open && file->pMethods->xSync(file, SQLITE_SYNC_NORMAL) == SQLITE_OK;
    if (is_open && !is_synced) file->pMethods->xFileControl(file, SQLITE_FCNTL_LAST_ERRNO, &os_error);
    sqlite3_mutex_leave(s->mutex);
    return is_synced ? 0 : error_set(err, HEAPWIRE_EFAILED, "cannot write %s: %s", s->path, strerror(os_error));
}

int store_sync(struct store *s, struct heapwire_error *err)
{
    return s->syncer ? syncer_sync(s->syncer, err) : store_sync_file(s, SQLITE_FCNTL_FILE_POINTER, err);
}

struct commit_counts store_count_commits(struct store *s)
{
    return syncer_count_commits(s->syncer);
}

/* SQLite changes how it syncs only between transactions. */
static int stop_recording(struct store *s, struct heapwire_error *err)
{
    bool has_transaction = !sqlite3_get_autocommit(s->db);
    if (has_transaction) TRY(store_run(s, STMT_COMMIT, err, NO_VALUES));
    TRY(store_run(s, STMT_SYNC_EXTRA, err, NO_VALUES));
    s->is_recording = false;
    TRY(syncer_stop(s->syncer, err));
    return has_transaction ? store_begin(s, err) : 0;
}

int store_stop_recording(struct store *s, struct heapwire_error *err)
{
    sqlite3_mutex_enter(s->mutex);
    int rc = s->is_recording ? stop_recording(s, err) : 0;
    sqlite3_mutex_leave(s->mutex);
    return rc;
}

/* For statements whose failure changes nothing. */
static void try_statement(struct store *s, enum statement statement)
{
    struct heapwire_error ignored;
    s->write_failure.code = 0;
    store_run(s, statement, &ignored, NO_VALUES);
    s->write_failure.code = 0;
}

void store_rollback(struct store *s)
{
    sqlite3_mutex_enter(s->mutex);
    try_statement(s, STMT_ROLLBACK);
    /* It takes memory to prepare even that, and what it was to drop must never be committed. */
    if (!sqlite3_get_autocommit(s->db)) (void)error_no_memory(&s->write_failure);
    sqlite3_mutex_leave(s->mutex);
}

unsigned store_rollback_count(const struct store *s)
{
    return atomic_load(&s->rollback_count);
}

void store_seal(struct store *s)
{
    sqlite3_mutex_enter(s->mutex);
    sqlite3_busy_timeout(s->db, SEAL_TIMEOUT_MS);
    /* The file is whole even if a reader keeps the log from being removed. */
    sqlite3_wal_checkpoint_v2(s->db, NULL, SQLITE_CHECKPOINT_FULL, NULL, NULL);
    try_statement(s, STMT_JOURNAL_DELETE);
    sqlite3_busy_timeout(s->db, STORE_BUSY_TIMEOUT_MS);
    sqlite3_mutex_leave(s->mutex);
}
