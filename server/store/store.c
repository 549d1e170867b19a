#include "server/store/store.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/text.h"
#include "server/base/numbers.h"
#include "server/base/try.h"

enum { BUSY_TIMEOUT_MS = 5000, SEAL_TIMEOUT_MS = 200, STEPS_PER_CHECK = 4096 };

struct store {
    sqlite3 *db;
    sqlite3_mutex *mutex; /* Recursive. It guards all but the path and the counts. */
    sqlite3_stmt *statements[STMT_COUNT], *made_statement;
    struct heapwire_error write_failure;
    /* A forged file can lead SQLite through the same pages without end. So the steps of one statement, and the bytes
     * that it gives, are each limited to a multiple of the file's size. There is no limit on a file made here. */
    uint64_t max_work, step_count;
    atomic_uint reference_count, rollback_count;
    char path[];
};

static int fail(struct store *s, const char *action, struct heapwire_error *err)
{
    int code = sqlite3_errcode(s->db);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR)
        return store_damaged(s, err, sqlite3_errmsg(s->db));
    if (code == SQLITE_INTERRUPT) return store_damaged(s, err, "a table is longer than the file");
    int os_error = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(s->db) : 0;
    const char *cause = code == SQLITE_FULL ? "the disk is full"
                        : os_error          ? strerror(os_error)
                                            : sqlite3_errmsg(s->db);
    return error_set(err, HEAPWIRE_EFAILED, "cannot %s %s: %s", action, s->path, cause);
}

static uint32_t big_endian(const uint8_t *p)
{
    return (uint32_t)p[0] << 24 | (uint32_t)p[1] << 16 | (uint32_t)p[2] << 8 | p[3];
}

void store_remove_side_files(const char *path)
{
    static const char *const suffixes[] = {"-wal", "-shm", "-journal"};
    for (size_t i = 0; i < sizeof suffixes / sizeof *suffixes; i++) {
        char side_path[PATH_MAX];
        if (snprintf(side_path, sizeof side_path, "%s%s", path, suffixes[i]) < PATH_MAX) unlink(side_path);
    }
}

bool store_has_log(const struct store *s)
{
    struct stat status;
    return stat(sqlite3_filename_wal(sqlite3_db_filename(s->db, "main")), &status) == 0;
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
    uint32_t version = big_endian(header + 60);
    if (version > SCHEMA_VERSION)
        return error_set(err, HEAPWIRE_EUNSUPPORTED,
                         "%s is from a newer heapwire: its format version is %" PRIu32 ", and this one reads up to %d",
                         s->path, version, SCHEMA_VERSION);

    /* With a write-ahead log, the last pages may be in the log alone. */
    *uses_log = header[18] == 2;
    bool has_log = *uses_log && store_has_log(s);
    uint64_t whole_bytes = (uint64_t)(big_endian(header + 16) >> 16) * big_endian(header + 28);
    if (!has_log && (uint64_t)file_bytes < whole_bytes)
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
    if (mode == STORE_WRITE && !computed_count) {
        TRY(store_run(s, STMT_IGNORE_CHECKS, err, NO_VALUES));
        TRY(store_select_number(s, STMT_COUNT_COMPUTED_INDEXES, &computed_count, err, NO_VALUES));
    }
    return computed_count ? store_damaged(s, err, "a table has a computed column or index") : 0;
}

static int create_tables(struct store *s, struct heapwire_error *err)
{
    TRY(store_run(s, STMT_PREPARE_NEW_FILE, err, NO_VALUES));
    TRY(store_run(s, STMT_JOURNAL_MEMORY, err, NO_VALUES));
    TRY(store_begin(s, err));
    if (sqlite3_exec(s->db, schema_session_sql, NULL, NULL, NULL) != SQLITE_OK) return fail(s, "write", err);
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
    if (mode == STORE_CREATE) flags |= SQLITE_OPEN_CREATE;
    sqlite3_close(s->db);
    int result = sqlite3_open_v2(name, &s->db, flags | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_URI, NULL);
    sqlite3_free(name);
    if (result != SQLITE_OK) return fail(s, "open", err);
    sqlite3_busy_timeout(s->db, BUSY_TIMEOUT_MS);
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
    char *copy = strdup(path);
    bool is_writable = !copy || access(dirname(copy), W_OK) == 0;
    free(copy);
    return is_writable;
}

/* Returns SQLite's result. A transaction takes its moment from its first read. */
static int begin_reading(struct store *s)
{
    int result = sqlite3_exec(s->db, schema_statements[STMT_BEGIN_READING], NULL, NULL, NULL);
    return result ? result : sqlite3_exec(s->db, schema_statements[STMT_DATA_VERSION], NULL, NULL, NULL);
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
    for (int i = 0, result; (result = begin_reading(s)) != SQLITE_OK; i++) {
        bool is_in_memory = i % 2;
        bool may_pass = sqlite3_extended_errcode(s->db) == SQLITE_IOERR_SHMSIZE || result == SQLITE_READONLY ||
                        (is_in_memory && result == SQLITE_CANTOPEN);
        if (!may_pass || i == ATTEMPTS) return fail(s, "read", err);
        TRY(open_database(s, STORE_READ, is_in_memory ? "" : "?readonly_shm=1", err));
        if (is_in_memory) sqlite3_sleep(1 + i % 3);
    }
    return 0;
}

static int connect_file(struct store *s, enum store_mode mode, struct heapwire_error *err)
{
    struct stat status;
    if (mode != STORE_CREATE) {
        if (stat(s->path, &status) != 0)
            return error_set(err, errno == ENOENT ? HEAPWIRE_ENOTFOUND : HEAPWIRE_EFAILED, "cannot open %s: %s",
                             s->path, strerror(errno));
        if (!S_ISREG(status.st_mode))
            return error_set(err, HEAPWIRE_EFAILED, "%s is not a heapwire session: it is not a regular file", s->path);
    }

    TRY(open_database(s, mode, "", err));
    bool uses_log = false;
    if (mode != STORE_CREATE) TRY(check_header(s, &uses_log, err));
    if (mode == STORE_READ && uses_log) TRY(reach_log(s, err));
    if (mode != STORE_CREATE) TRY(limit_work(s, mode, err));
    if (mode != STORE_READ) TRY(store_run(s, STMT_SYNC_OFF, err, NO_VALUES));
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

struct store *store_retain(struct store *s)
{
    atomic_fetch_add(&s->reference_count, 1);
    return s;
}

void store_release(struct store *s)
{
    if (!s || atomic_fetch_sub(&s->reference_count, 1) > 1) return;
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

int store_select_number(struct store *s, enum statement statement, uint64_t *out, struct heapwire_error *err,
                        const struct value *values, size_t value_count)
{
    struct cursor c = store_query(s, statement, err, values, value_count);
    *out = cursor_next(&c) ? cursor_number(&c, 0) : 0;
    return cursor_close(&c);
}

int store_size(struct store *s, uint64_t *size_bytes, struct heapwire_error *err)
{
    uint64_t page_count, page_bytes;
    TRY(store_select_number(s, STMT_PAGE_COUNT, &page_count, err, NO_VALUES));
    TRY(store_select_number(s, STMT_PAGE_SIZE, &page_bytes, err, NO_VALUES));
    *size_bytes = page_count * page_bytes;
    return 0;
}

void store_lock(struct store *s)
{
    sqlite3_mutex_enter(s->mutex);
}

void store_unlock(struct store *s)
{
    sqlite3_mutex_leave(s->mutex);
}

int store_begin(struct store *s, struct heapwire_error *err)
{
    return store_run(s, STMT_BEGIN, err, NO_VALUES);
}

int store_begin_reading(struct store *s, struct heapwire_error *err)
{
    sqlite3_mutex_enter(s->mutex);
    s->step_count = 0;
    int rc = !sqlite3_get_autocommit(s->db) || begin_reading(s) == SQLITE_OK ? 0 : fail(s, "read", err);
    sqlite3_mutex_leave(s->mutex);
    return rc;
}

int store_commit(struct store *s, bool begin_again, struct heapwire_error *err)
{
    sqlite3_mutex_enter(s->mutex);
    int rc = store_run(s, STMT_COMMIT, err, NO_VALUES);
    if (rc == 0 && begin_again) rc = store_begin(s, err);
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
    sqlite3_busy_timeout(s->db, BUSY_TIMEOUT_MS);
    sqlite3_mutex_leave(s->mutex);
}

/* Through SQLite's descriptor, as check_header() does. */
int store_read_file(struct store *s, uint64_t offset, void *out, size_t *size_bytes, struct heapwire_error *err)
{
    enum { MAX_READ_BYTES = 64 << 10 }; /* SQLite's own largest. */
    sqlite3_file *file = NULL;
    sqlite3_int64 file_bytes = 0;
    sqlite3_mutex_enter(s->mutex);
    int result = sqlite3_file_control(s->db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    if (result == SQLITE_OK) result = file->pMethods->xFileSize(file, &file_bytes);
    *size_bytes = min_u64(*size_bytes, (uint64_t)file_bytes - min_u64(offset, (uint64_t)file_bytes));
    for (size_t at = 0; at < *size_bytes && result == SQLITE_OK; at += MAX_READ_BYTES)
        result = file->pMethods->xRead(file, (char *)out + at, (int)min_u64(*size_bytes - at, MAX_READ_BYTES),
                                       (sqlite3_int64)(offset + at));
    sqlite3_mutex_leave(s->mutex);
    if (result == SQLITE_OK) return 0;
    return error_set(err, HEAPWIRE_EFAILED, "cannot read %s: %s", s->path, sqlite3_errstr(result));
}

int store_back_up(struct store *s, const char *path, store_progress_fn *progress, void *context,
                  struct heapwire_error *err)
{
    enum { PAGES_PER_STEP = 1024 };
    sqlite3 *db = NULL;
    sqlite3_backup *backup = NULL;
    sqlite3_mutex_enter(s->mutex);
    if (sqlite3_open(path, &db) == SQLITE_OK &&
        sqlite3_exec(db, schema_statements[STMT_SYNC_OFF], NULL, NULL, NULL) == SQLITE_OK)
        backup = sqlite3_backup_init(db, "main", s->db, "main");
    int rc = 0, result = backup ? SQLITE_OK : sqlite3_errcode(db);
    while (rc == 0 && backup && (result = sqlite3_backup_step(backup, PAGES_PER_STEP)) == SQLITE_OK) {
        uint64_t total = (uint64_t)sqlite3_backup_pagecount(backup);
        rc = progress(context, total - (uint64_t)sqlite3_backup_remaining(backup), total, err);
    }
    sqlite3_backup_finish(backup);
    sqlite3_mutex_leave(s->mutex);
    sqlite3_close(db);
    if (rc < 0 || result == SQLITE_DONE) return rc;
    return error_set(err, HEAPWIRE_EFAILED, "cannot copy %s to %s: %s", s->path, path, sqlite3_errstr(result));
}

static int bind_value(sqlite3_stmt *statement, int index, const struct value *v)
{
    switch (v->type) {
    case VALUE_NUMBER: return sqlite3_bind_int64(statement, index, (sqlite3_int64)v->number);
    case VALUE_TEXT: return sqlite3_bind_text64(statement, index, v->data, v->number, SQLITE_STATIC, SQLITE_UTF8);
    case VALUE_BLOB: return sqlite3_bind_blob64(statement, index, v->data, v->number, SQLITE_STATIC);
    default: return sqlite3_bind_null(statement, index);
    }
}

struct cursor store_query(struct store *s, enum statement statement, struct heapwire_error *err,
                          const struct value *values, size_t value_count)
{
    sqlite3_mutex_enter(s->mutex);
    s->step_count = 0;
    sqlite3_stmt **prepared = &s->statements[statement];
    int result = *prepared ? SQLITE_OK : sqlite3_prepare_v2(s->db, schema_statements[statement], -1, prepared, NULL);
    for (size_t i = 0; i < value_count && result == SQLITE_OK; i++)
        result = bind_value(*prepared, (int)i + 1, &values[i]);
    return (struct cursor){s, *prepared, err, result == SQLITE_OK ? 0 : fail(s, "read", err), 0};
}

struct cursor store_query_text(struct store *s, const char *sql, struct heapwire_error *err)
{
    sqlite3_mutex_enter(s->mutex);
    s->step_count = 0;
    sqlite3_finalize(s->made_statement);
    int result = sqlite3_prepare_v2(s->db, sql, -1, &s->made_statement, NULL);
    return (struct cursor){s, s->made_statement, err, result == SQLITE_OK ? 0 : fail(s, "read", err), 0};
}

bool cursor_next(struct cursor *c)
{
    if (c->rc == 0 && c->store->max_work && c->read_bytes > c->store->max_work)
        c->rc = store_damaged(c->store, c->err, "a table is longer than the file");
    if (c->rc < 0) return false;
    unsigned rollback_count = store_rollback_count(c->store);
    int result = sqlite3_step(c->statement);
    if (result == SQLITE_ROW || result == SQLITE_DONE) return result == SQLITE_ROW;
    c->rc = fail(c->store, "read", c->err);
    /* A read may spill the writer's pages to make room in the cache, and so cost it its transaction. */
    if (store_rollback_count(c->store) != rollback_count) c->store->write_failure = *c->err;
    return false;
}

int cursor_close(struct cursor *c)
{
    sqlite3_reset(c->statement);
    sqlite3_mutex_leave(c->store->mutex);
    return c->rc;
}

int store_run(struct store *s, enum statement statement, struct heapwire_error *err, const struct value *values,
              size_t value_count)
{
    struct cursor c = store_query(s, statement, err, values, value_count);
    if (s->write_failure.code) {
        *err = s->write_failure;
        c.rc = err->code;
    } else if (c.rc == 0) {
        int result;
        while ((result = sqlite3_step(c.statement)) == SQLITE_ROW) continue;
        if (result != SQLITE_DONE) c.rc = fail(s, "write", err);
    }
    if (c.rc < 0) s->write_failure = *err;
    return cursor_close(&c);
}

int store_read_blob(struct store *s, enum statement statement, uint64_t key, struct bytes *out,
                    struct heapwire_error *err)
{
    struct cursor c = store_query(s, statement, err, VALUES(value_number(key)));
    if (cursor_next(&c)) {
        size_t size_bytes;
        const void *data = cursor_blob(&c, 0, &size_bytes);
        out->count = 0;
        c.rc = bytes_append(out, data, size_bytes, err);
    } else if (c.rc == 0) {
        c.rc = store_damaged(s, err, "a block is missing");
    }
    return cursor_close(&c);
}

bool cursor_is_null(struct cursor *c, int column)
{
    return sqlite3_column_type(c->statement, column) == SQLITE_NULL;
}

uint64_t cursor_number(struct cursor *c, int column)
{
    return (uint64_t)sqlite3_column_int64(c->statement, column);
}

const void *cursor_blob(struct cursor *c, int column, size_t *size_bytes)
{
    const void *data = sqlite3_column_blob(c->statement, column);
    *size_bytes = data ? (size_t)sqlite3_column_bytes(c->statement, column) : 0;
    c->read_bytes += *size_bytes;
    return data;
}

sqlite3_value *cursor_value(struct cursor *c, int column)
{
    int type = sqlite3_column_type(c->statement, column);
    if (type == SQLITE_TEXT || type == SQLITE_BLOB) c->read_bytes += (size_t)sqlite3_column_bytes(c->statement, column);
    return sqlite3_column_value(c->statement, column);
}

char *cursor_text(struct cursor *c, int column, struct arena *arena)
{
    enum { MAX_TEXT_BYTES = 1 << 20 };
    size_t size_bytes;
    const void *data = cursor_blob(c, column, &size_bytes);
    char *valid = text_to_utf8(data, size_bytes < MAX_TEXT_BYTES ? size_bytes : MAX_TEXT_BYTES);
    char *copy = valid ? arena_copy(arena, valid, strlen(valid)) : NULL;
    free(valid);
    if (!copy) c->rc = error_no_memory(c->err);
    return copy ? copy : "";
}
