/* cursor.c: runs statements on a store, and reads their rows. */
#include "proto/base/numbers.h"
#include "proto/base/text.h"
#include "server/store/internal.h"

static int bind_value(sqlite3_stmt *statement, int index, const struct value *v)
{
    switch (v->type) {
    case VALUE_NUMBER: return sqlite3_bind_int64(statement, index, (sqlite3_int64)v->number);
    case VALUE_TEXT: return sqlite3_bind_text64(statement, index, v->data, v->number, SQLITE_STATIC, SQLITE_UTF8);
    case VALUE_BLOB: return sqlite3_bind_blob64(statement, index, v->data, v->number, SQLITE_STATIC);
    default: return sqlite3_bind_null(statement, index);
    }
}

static struct cursor open_cursor(struct store *s, sqlite3_stmt *statement, int result, struct heapwire_error *err)
{
    return (struct cursor){
        .store = s, .statement = statement, .err = err, .rc = result == SQLITE_OK ? 0 : store_fail(s, "read", err)};
}

struct cursor store_query(struct store *s, enum statement statement, struct heapwire_error *err,
                          const struct value *values, size_t value_count)
{
    store_lock(s);
    s->step_count = 0;
    sqlite3_stmt **prepared = &s->statements[statement];
    int result = *prepared ? SQLITE_OK : sqlite3_prepare_v2(s->db, schema_statements[statement], -1, prepared, NULL);
    for (size_t i = 0; i < value_count && result == SQLITE_OK && (int)i < sqlite3_bind_parameter_count(*prepared); i++)
        result = bind_value(*prepared, (int)i + 1, &values[i]);
    return open_cursor(s, *prepared, result, err);
}

struct cursor store_query_text(struct store *s, const char *sql, struct heapwire_error *err)
{
    sqlite3_mutex_enter(s->mutex);
    s->step_count = 0;
    sqlite3_finalize(s->made_statement);
    int result = sqlite3_prepare_v2(s->db, sql, -1, &s->made_statement, NULL);
    return open_cursor(s, s->made_statement, result, err);
}

bool cursor_next(struct cursor *c)
{
    if (c->rc == 0 && c->store->max_work && c->read_bytes > c->store->max_work)
        c->rc = store_damaged(c->store, c->err, "a table is longer than the file");
    if (c->rc < 0 || c->lacks_memory) return false;
    unsigned rollback_count = store_rollback_count(c->store);
    int result = sqlite3_step(c->statement);
    if (result == SQLITE_ROW || result == SQLITE_DONE) return result == SQLITE_ROW;
    c->rc = store_fail(c->store, "read", c->err);
    /* A read may spill the writer's pages to make room in the cache, and so cost it its transaction. */
    if (store_rollback_count(c->store) != rollback_count) c->store->write_failure = *c->err;
    return false;
}

int cursor_close(struct cursor *c)
{
    sqlite3_reset(c->statement);
    sqlite3_mutex_leave(c->store->mutex);
    return c->lacks_memory ? error_no_memory(c->err) : c->rc;
}

int store_visit_rows(struct store *s, enum statement statement, uint64_t first_key, uint64_t most_count,
                     struct value value, store_row_fn *visit, void *context, struct heapwire_error *err)
{
    enum { PAGE_ROWS = 1024 };
    for (uint64_t key = first_key, total_count = 0; total_count < most_count;) {
        uint64_t count = 0, last_key = key, limit = min_u64(most_count - total_count, PAGE_ROWS);
        struct cursor c = store_query(s, statement, err, VALUES(value_number(key), value_number(limit), value));
        for (; cursor_next(&c); count++) {
            last_key = cursor_number(&c, 0);
            c.rc = visit(context, &c);
        }
        TRY(cursor_close(&c));
        if (count < PAGE_ROWS) break;
        total_count += count;
        if (last_key < key || last_key >= INT64_MAX || (s->max_work && total_count > s->max_work))
            return store_damaged(s, err, "a table is out of order");
        key = last_key + 1;
        /* A mutex would go straight back to the thread that is awake. */
        if (atomic_load(&s->waiting_count)) sqlite3_sleep(1);
    }
    return 0;
}

static void note_no_memory(struct cursor *c)
{
    c->lacks_memory = true;
    c->rc = error_no_memory(c->err);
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
        if (result != SQLITE_DONE) c.rc = store_fail(s, "write", err);
    }
    if (c.rc < 0) s->write_failure = *err;
    uint64_t size_bytes = 0;
    for (size_t i = 0; i < value_count; i++) size_bytes += values[i].data ? values[i].number : sizeof(uint64_t);
    atomic_fetch_add(&s->written_bytes, size_bytes);
    return cursor_close(&c);
}

int store_select_number(struct store *s, enum statement statement, uint64_t *out, struct heapwire_error *err,
                        const struct value *values, size_t value_count)
{
    struct cursor c = store_query(s, statement, err, values, value_count);
    *out = cursor_next(&c) ? cursor_number(&c, 0) : 0;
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
    if (!data && sqlite3_errcode(c->store->db) == SQLITE_NOMEM) note_no_memory(c);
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
    if (!copy) note_no_memory(c);
    return copy ? copy : "";
}
