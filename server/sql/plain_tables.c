#include "server/sql/plain_tables.h"

#include <ctype.h>
#include <inttypes.h>

#include "server/store/format.h"

enum { ROWS_PER_PROGRESS = 4096 };

struct loader {
    sqlite3 *db;
    struct query *q;
    struct store *store;
    sqlite3_stmt *insert;
};

static int fail(const struct loader *l)
{
    int code = sqlite3_errcode(l->db);
    if (code == SQLITE_CONSTRAINT || code == SQLITE_MISMATCH)
        return store_damaged(l->store, l->q->err, sqlite3_errmsg(l->db));
    return error_set(l->q->err, HEAPWIRE_EFAILED, "cannot make the query's temporary tables: %s",
                     sqlite3_errmsg(l->db));
}

static bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* SQLite's authorizer would be more exact, but is not told of a table whose only columns read are in a USING clause. */
static bool has_word(const char *text, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = text; *at; at++)
        if (sqlite3_strnicmp(at, word, (int)length) == 0 && (at == text || !is_word_character(at[-1])) &&
            !is_word_character(at[length]))
            return true;
    return false;
}

static int copy_row(struct loader *l, struct cursor *c, uint64_t row)
{
    if (row % ROWS_PER_PROGRESS == 0) TRY(query_progress(l->q, "reading tables", row, 0));
    for (int i = 0; i < sqlite3_bind_parameter_count(l->insert); i++)
        if (sqlite3_bind_value(l->insert, i + 1, cursor_value(c, i)) != SQLITE_OK) return fail(l);
    sqlite3_step(l->insert);
    return sqlite3_reset(l->insert) == SQLITE_OK ? 0 : fail(l);
}

/* The row has the statements that read the table and that write it. */
static int copy_table(struct loader *l, sqlite3_stmt *row)
{
    const char *select = (const char *)sqlite3_column_text(row, 0), *insert = (const char *)sqlite3_column_text(row, 1);
    if (!select || !insert) return error_no_memory(l->q->err);
    if (sqlite3_prepare_v2(l->db, insert, -1, &l->insert, NULL) != SQLITE_OK) return fail(l);
    struct cursor c = store_query_text(l->store, select, l->q->err);
    for (uint64_t count = 0; cursor_next(&c); count++) c.rc = copy_row(l, &c, count);
    sqlite3_finalize(l->insert);
    return cursor_close(&c);
}

static void call_has_word(sqlite3_context *out, int argc, sqlite3_value **argv)
{
    (void)argc;
    const char *text = (const char *)sqlite3_value_text(argv[0]), *word = (const char *)sqlite3_value_text(argv[1]);
    if (sqlite3_errcode(sqlite3_context_db_handle(out)) == SQLITE_NOMEM)
        sqlite3_result_error_nomem(out);
    else
        sqlite3_result_int(out, text && word && has_word(text, word));
}

static bool is_thinned(const char *table)
{
    return has_word("blocks block_data frames process_memory virtual_calls waits", table);
}

static int copy_named_tables(struct loader *l, sqlite3_stmt *named)
{
    struct view *v = l->q->view;
    int result;
    while ((result = sqlite3_step(named)) == SQLITE_ROW) {
        const char *table = (const char *)sqlite3_column_text(named, 2);
        if (!table) return error_no_memory(l->q->err);
        bool has_table;
        TRY(format_has_table(l->store, table, &has_table, l->q->err));
        if (has_table) TRY(copy_table(l, named));
        if (v->session.window_from_ns && is_thinned(table))
            TRY(view_warn(v, l->q->err, "`%s` has all its rows only from time_ns = %" PRIu64 " on", table,
                          v->session.window_from_ns));
        if (!v->facts.summarized && strcmp(table, "unfreed_stacks") == 0)
            TRY(view_warn(v, l->q->err,
                          "leaks, leak_frames and unfreed_stacks are empty until the session has ended: ask "
                          "`allocations` instead"));
    }
    return result == SQLITE_DONE ? 0 : fail(l);
}

int plain_tables_load(sqlite3 *db, struct query *q, const char *sql)
{
    struct loader l = {.db = db, .q = q, .store = q->view->plain_tables ? q->view->plain_tables : q->view->store};
    sqlite3_stmt *named = NULL;
    bool is_ready =
        sqlite3_exec(db, schema_statements[STMT_JOURNAL_OFF], NULL, NULL, NULL) == SQLITE_OK &&
        sqlite3_exec(db, schema_statements[STMT_BEGIN], NULL, NULL, NULL) == SQLITE_OK &&
        sqlite3_exec(db, schema_session_sql, NULL, NULL, NULL) == SQLITE_OK &&
        sqlite3_create_function(db, "has_word", 2, SQLITE_UTF8, NULL, call_has_word, NULL, NULL) == SQLITE_OK &&
        sqlite3_prepare_v2(db, schema_statements[STMT_SELECT_NAMED_TABLES], -1, &named, NULL) == SQLITE_OK &&
        sqlite3_bind_text(named, 1, sql, -1, SQLITE_STATIC) == SQLITE_OK;
    int rc = is_ready ? copy_named_tables(&l, named) : fail(&l);
    if (rc == 0 && q->view->session.sample_bytes && (has_word(sql, "allocations") || has_word(sql, "frees")))
        rc =
            view_warn(q->view, q->err,
                      "the heap's rows in `allocations` and `frees` are only the sampled ones: sum stands_for_bytes or "
                      "stands_for_count for an estimate, whose error is bytes_error(bytes_variance)");
    sqlite3_finalize(named);
    sqlite3_create_function(db, "has_word", 2, SQLITE_UTF8, NULL, NULL, NULL, NULL);
    if (rc == 0 && sqlite3_exec(db, schema_statements[STMT_COMMIT], NULL, NULL, NULL) != SQLITE_OK) rc = fail(&l);
    /* It keeps a live session's log from being folded in, and the answer's reader may take hours. */
    store_release(q->view->plain_tables);
    q->view->plain_tables = NULL;
    return rc;
}
