/* open.c: opens a session file, which may be foreign, forged, or on a disk that is full or read-only. */
#include <inttypes.h>
#include <stdio.h>

#include "proto/base/error.h"
#include "proto/os/files.h"
#include "proto/os/system.h"
#include "server/store/format.h"
#include "server/store/internal.h"
#include "server/store/syncer.h"

enum { STEPS_PER_CHECK = 4096 };

static uint32_t big_endian(const uint8_t *p)
{
    return (uint32_t)p[0] << 24 | (uint32_t)p[1] << 16 | (uint32_t)p[2] << 8 | p[3];
}

static bool has_journal(const struct store *s)
{
    return files_exists(sqlite3_filename_journal(sqlite3_db_filename(s->db, "main")));
}

/* Looks at the header before SQLite can act on it. It reads through SQLite's descriptor, because closing one of our own
 * would drop every lock that this process has on the file. */
static int check_header(struct store *s, bool *uses_log, struct heapwire_error *err)
{
    static const char magic[] = "SQLite format 3";
    uint8_t header[100] = {0};
    sqlite3_file *file = NULL;
    sqlite3_int64 file_bytes = 0;
    sqlite3_file_control(s->db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    if (!file || !file->pMethods || file->pMethods->xFileSize(file, &file_bytes) != SQLITE_OK)
        return error_set(err, HEAPWIRE_EFAILED, "cannot read %s", s->path);
    file->pMethods->xRead(file, header, sizeof header, 0);

    if (file_bytes == 0) return error_set(err, HEAPWIRE_EFAILED, "%s is empty, not a heapwire session", s->path);
    bool is_sqlite = memcmp(header, magic, sizeof magic) == 0;
    if (is_sqlite && file_bytes < (sqlite3_int64)sizeof header)
        return error_set(err, HEAPWIRE_EFAILED, "%s is cut short: it has only %lld bytes", s->path, file_bytes);
    if (!is_sqlite || big_endian(header + 68) != SCHEMA_APPLICATION_ID)
        return error_set(err, HEAPWIRE_EFAILED, "%s is not a heapwire session", s->path);
    TRY(format_check_version(s, big_endian(header + 60), err));

    /* With a write-ahead log, the last pages may be in the log alone. With a journal, the header may be undone. */
    *uses_log = header[18] == 2;
    bool has_log = *uses_log && store_has_log(s);
    uint64_t whole_bytes = (uint64_t)(big_endian(header + 16) >> 16) * big_endian(header + 28);
    if (!has_log && (uint64_t)file_bytes < whole_bytes && !has_journal(s))
        return error_set(err, HEAPWIRE_EFAILED, "%s is cut short: it has %lld of its %" PRIu64 " bytes", s->path,
                         file_bytes, whole_bytes);
    return 0;
}

static int count_steps(void *store)
{
    struct store *s = store;
    return (s->step_count += STEPS_PER_CHECK) > s->max_work;
}

static int limit_work(struct store *s, enum store_mode mode, struct heapwire_error *err)
{
    enum { LEAST_WORK = 1 << 24, WORK_PER_BYTE = 8 };
    uint64_t size_bytes, computed_count;
    s->max_work = LEAST_WORK;
    sqlite3_progress_handler(s->db, STEPS_PER_CHECK, count_steps, s);
    TRY(store_size(s, &size_bytes, err));
    s->max_work += WORK_PER_BYTE * size_bytes;
    TRY(store_select_number(s, STMT_COUNT_COMPUTED_COLUMNS, &computed_count, err, NO_VALUES));
    if (mode != STORE_READ && !computed_count) {
        TRY(store_run(s, STMT_IGNORE_CHECKS, err, NO_VALUES));
        TRY(store_select_number(s, STMT_COUNT_COMPUTED_INDEXES, &computed_count, err, NO_VALUES));
    }
    return computed_count ? store_damaged(s, err, "a table has a computed column or index") : 0;
}

static int create_tables(struct store *s, struct heapwire_error *err)
{
    s->version = SCHEMA_VERSION;
    TRY(store_run(s, STMT_PREPARE_NEW_FILE, err, NO_VALUES));
    TRY(store_run(s, STMT_JOURNAL_MEMORY, err, NO_VALUES));
    TRY(store_begin(s, err));
    if (sqlite3_exec(s->db, schema_session_sql, NULL, NULL, NULL) != SQLITE_OK) return store_fail(s, "write", err);
    return 0;
}

/* As a URI, since SQLite gives some plain names, such as ":memory:", a meaning of their own. */
static char *uri_of(const char *path, const char *parameters)
{
    sqlite3_str *uri = sqlite3_str_new(NULL);
    sqlite3_str_appendall(uri, path[0] == '/' ? "file://" : "file:./");
    for (; *path; path++) sqlite3_str_appendf(uri, *path == '/' ? "%c" : "%%%02x", (unsigned char)*path);
    sqlite3_str_appendall(uri, parameters);
    return sqlite3_str_finish(uri);
}

static void count_rollback(void *store)
{
    atomic_fetch_add(&((struct store *)store)->rollback_count, 1);
}

static int open_database(struct store *s, enum store_mode mode, const char *parameters, struct heapwire_error *err)
{
    char *name = uri_of(s->path, parameters);
    if (!name) return error_no_memory(err);
    int flags = mode == STORE_READ ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE;
    sqlite3_close(s->db);
    int result = sqlite3_open_v2(name, &s->db, flags | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_URI, NULL);
    sqlite3_free(name);
    if (result != SQLITE_OK) return store_fail(s, "open", err);
    sqlite3_busy_timeout(s->db, STORE_BUSY_TIMEOUT_MS);
    sqlite3_rollback_hook(s->db, count_rollback, s);

    /* A file from someone else could otherwise run SQL of its own under the name of one of our tables. */
    sqlite3_db_config(s->db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(s->db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(s->db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(s->db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_drop_modules(s->db, NULL);
    return 0;
}

static bool is_folder_writable(const char *path)
{
    char folder[FILES_PATH_BYTES];
    const char *slash = strrchr(path, '/');
    return files_path(folder, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path) == 0 &&
           files_check_writable(folder) == 0;
}

/* To read a file that uses a log, SQLite makes the log and an index of it beside the file. This does without them where
 * it cannot. */
static int reach_log(struct store *s, struct heapwire_error *err)
{
    enum { ATTEMPTS = 1000 };
    /* No writer has the file open, or there would be a log. */
    if (!store_has_log(s) && !is_folder_writable(s->path)) return open_database(s, STORE_READ, "?immutable=1", err);

    /* On a full disk, readonly_shm keeps the index in memory, for every connection that this process then makes to the
     * file. No transaction can begin on it while another reader is trying to make the index's file. So both ways are
     * tried in turn, and the first transaction that begins is kept. */
    for (int i = 0, result; (result = store_try_reading(s)) != SQLITE_OK; i++) {
        bool is_in_memory = i % 2;
        bool may_pass = sqlite3_extended_errcode(s->db) == SQLITE_IOERR_SHMSIZE || result == SQLITE_READONLY ||
                        (is_in_memory && result == SQLITE_CANTOPEN);
        if (!may_pass || i == ATTEMPTS) return store_fail(s, "read", err);
        TRY(open_database(s, STORE_READ, is_in_memory ? "" : "?readonly_shm=1", err));
        if (is_in_memory) sqlite3_sleep(1 + i % 3);
    }
    return 0;
}

/* SQLite would make it readable by all. It gives the files beside it this one's mode. */
int store_create_file(const char *path, struct heapwire_error *err)
{
    int file = disk_create_file(path, DISK_DATA);
    if (file < 0)
        return error_set(err, HEAPWIRE_EFAILED, "cannot write %s: %s", path,
                         file == UV_ENOSPC ? "the disk is full" : system_error_text(file));
    files_close(file);
    return 0;
}

/* SQLite copies a file's group only for root. Without it, others in the group could not finish a session whose
 * collector died. */
static void share_log(const struct store *s)
{
    uv_stat_t status;
    char index_path[FILES_PATH_BYTES];
    if (files_path(index_path, "%s-shm", s->path) == 0 && files_stat(s->path, &status) == 0 &&
        files_set_group(index_path, status.st_gid) == 0)
        files_set_group(sqlite3_filename_wal(sqlite3_db_filename(s->db, "main")), status.st_gid);
}

/* A session that goes on after its end has been sealed. Any reader that is within a transaction holds this up. */
static int use_log(struct store *s, struct heapwire_error *err)
{
    uint64_t version;
    TRY(store_run(s, STMT_JOURNAL_WAL, err, NO_VALUES));
    return store_select_number(s, STMT_DATA_VERSION, &version, err, NO_VALUES); /* A read makes the log. */
}

static int start_recording(struct store *s, struct heapwire_error *err)
{
    TRY(use_log(s, err));
    share_log(s);
    TRY(store_run(s, STMT_SYNC_NORMAL, err, NO_VALUES));
    TRY(syncer_open(s, &s->syncer, err));
    s->is_recording = true;
    return 0;
}

static int connect_file(struct store *s, enum store_mode mode, struct heapwire_error *err)
{
    if (mode == STORE_CREATE) {
        TRY(store_create_file(s->path, err));
    } else {
        uv_stat_t status;
        int code = files_stat(s->path, &status);
        if (code < 0)
            return error_set(err, code == UV_ENOENT ? HEAPWIRE_ENOTFOUND : HEAPWIRE_EFAILED, "cannot open %s: %s",
                             s->path, system_error_text(code));
        if ((status.st_mode & S_IFMT) != S_IFREG)
            return error_set(err, HEAPWIRE_EFAILED, "%s is not a heapwire session: it is not a regular file", s->path);
    }

    TRY(open_database(s, mode, "", err));
    bool uses_log = false;
    if (mode != STORE_CREATE) TRY(check_header(s, &uses_log, err));
    if (mode == STORE_READ && uses_log) TRY(reach_log(s, err));
    if (mode != STORE_CREATE) TRY(limit_work(s, mode, err));
    if (mode != STORE_CREATE) TRY(format_check_requirements(s, err));
    if (mode == STORE_READ) return 0;
    if (mode == STORE_RECORD) return start_recording(s, err);
    TRY(store_run(s, mode == STORE_WRITE ? STMT_SYNC_EXTRA : STMT_SYNC_OFF, err, NO_VALUES));
    return mode == STORE_CREATE ? create_tables(s, err) : 0;
}

int store_open(const char *path, enum store_mode mode, struct store **out, struct heapwire_error *err)
{
    size_t path_bytes = strlen(path) + 1;
    struct store *s = calloc(1, sizeof *s + path_bytes);
    if (!s) return error_no_memory(err);
    memcpy(s->path, path, path_bytes);
    atomic_init(&s->reference_count, 1);
    s->mutex = sqlite3_mutex_alloc(SQLITE_MUTEX_RECURSIVE);
    int rc = s->mutex ? connect_file(s, mode, err) : error_no_memory(err);
    if (rc < 0) {
        store_release(s);
        return rc;
    }
    *out = s;
    return 0;
}
