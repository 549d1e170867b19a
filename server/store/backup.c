/* backup.c: gives out a whole session file, as its bytes or as a new file, or some of its rows. */
#include <stdio.h>

#include "proto/base/error.h"
#include "proto/base/numbers.h"
#include "server/store/internal.h"

/* Through SQLite's descriptor, for the reason that check_header() in open.c gives. */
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
    TRY(store_create_file(path, err));
    sqlite3_mutex_enter(s->mutex);
    if (sqlite3_open(path, &db) == SQLITE_OK &&
        sqlite3_exec(db, schema_statements[STMT_SYNC_OFF], NULL, NULL, NULL) == SQLITE_OK &&
        sqlite3_exec(db, schema_statements[STMT_JOURNAL_OFF], NULL, NULL, NULL) == SQLITE_OK)
        backup = sqlite3_backup_init(db, "main", s->db, "main");
    int rc = 0, result = backup ? SQLITE_OK : sqlite3_errcode(db);
    while (rc == 0 && backup && (result = sqlite3_backup_step(backup, PAGES_PER_STEP)) == SQLITE_OK) {
        uint64_t total = (uint64_t)sqlite3_backup_pagecount(backup);
        rc = progress(context, total - (uint64_t)sqlite3_backup_remaining(backup), total, err);
    }
    sqlite3_backup_finish(backup);
    sqlite3_mutex_leave(s->mutex);
    int os_error = 0;
    if (result == SQLITE_IOERR || result == SQLITE_IOERR_WRITE)
        sqlite3_file_control(db, "main", SQLITE_FCNTL_LAST_ERRNO, &os_error);
    sqlite3_close(db);
    if (rc < 0 || result == SQLITE_DONE) return rc;
    return error_set(err, HEAPWIRE_EFAILED, "cannot copy %s, which is left as it was, to %s: %s", s->path, path,
                     os_error ? strerror(os_error) : sqlite3_errstr(result));
}

static int prepare_insert(struct store *s, const char *table, int column_count, sqlite3_stmt **out,
                          struct heapwire_error *err)
{
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendf(text, "INSERT INTO [%s] VALUES (?", table);
    for (int i = 1; i < column_count; i++) sqlite3_str_appendall(text, ", ?");
    sqlite3_str_appendall(text, ")");
    char *sql = sqlite3_str_finish(text);
    if (!sql) return error_no_memory(err);
    int result = sqlite3_prepare_v2(s->db, sql, -1, out, NULL);
    sqlite3_free(sql);
    return result == SQLITE_OK ? 0 : store_fail(s, "write", err);
}

static int insert_row(struct cursor *c, struct store *to, sqlite3_stmt *insert)
{
    int result = SQLITE_OK;
    for (int i = 0; i < sqlite3_bind_parameter_count(insert) && result == SQLITE_OK; i++)
        result = sqlite3_bind_value(insert, i + 1, cursor_value(c, i));
    if (result == SQLITE_OK) sqlite3_step(insert);
    return result == SQLITE_OK && sqlite3_reset(insert) == SQLITE_OK ? 0 : store_fail(to, "write", c->err);
}

int store_copy_rows(struct store *from, enum statement statement, struct store *to, const char *table,
                    struct heapwire_error *err, const struct value *values, size_t value_count)
{
    char whole[64];
    snprintf(whole, sizeof whole, "SELECT * FROM [%s]", table);
    struct cursor c = statement == STMT_COUNT ? store_query_text(from, whole, err)
                                              : store_query(from, statement, err, values, value_count);
    sqlite3_stmt *insert = NULL;
    store_lock(to);
    if (c.rc == 0) c.rc = prepare_insert(to, table, sqlite3_column_count(c.statement), &insert, err);
    while (cursor_next(&c)) c.rc = insert_row(&c, to, insert);
    sqlite3_finalize(insert);
    store_unlock(to);
    return cursor_close(&c);
}
