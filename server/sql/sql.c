#include "server/sql/sql.h"

#include <uv.h>

#include "proto/base/text.h"
#include "server/query/engine/answer.h"
#include "server/sql/sandbox.h"

/* A row must fit into one message. */
enum { MAX_ROW_MIB = 8, VALUE_BYTES = 16 };

const struct sql_limits sql_default_limits = {
    .memory_bytes = 256 << 20,
    .shared_memory_bytes = 1 << 30,
    .file_bytes = (int64_t)4 << 30,
    .shared_file_bytes = (int64_t)8 << 30,
    .step_count = 250000000,
    .steps_per_record = 1000,
    .cpu_ns = 30000000000,
    .cpu_ns_per_record = 20000,
};

/* A copy in valid UTF-8 that lasts until the page is sent. */
static int copy_text(struct answer *a, const void *text, size_t size_bytes, char **out)
{
    char *repaired = NULL;
    if (memchr(text, 0, size_bytes) || !text_is_utf8(text, size_bytes)) {
        text = repaired = text_to_utf8(text, size_bytes);
        size_bytes = repaired ? strlen(repaired) : 0;
    }
    *out = text ? arena_copy(&a->arena, text, size_bytes) : NULL;
    free(repaired);
    return *out ? 0 : error_no_memory(a->q->err);
}

static int add_to_row(struct answer *a, size_t *row_bytes, size_t size_bytes)
{
    a->page_bytes += VALUE_BYTES + size_bytes;
    *row_bytes += VALUE_BYTES + size_bytes;
    if (*row_bytes <= MAX_ROW_MIB << 20) return 0;
    return error_set(a->q->err, HEAPWIRE_ELIMIT, "a row of the answer is past the limit of %d MiB", MAX_ROW_MIB);
}

static int add_columns(struct answer *a, struct sandbox *s)
{
    size_t row_bytes = 0;
    TRY(arena_new(&a->arena, a->page.sql_columns, (size_t)sqlite3_column_count(s->statement), a->q->err));
    for (int i = 0; i < sqlite3_column_count(s->statement); i++) {
        const char *name = sqlite3_column_name(s->statement, i);
        char *copy;
        if (!name) return sandbox_fail(s);
        TRY(copy_text(a, name, strlen(name), &copy));
        TRY(add_to_row(a, &row_bytes, strlen(copy)));
        a->page.sql_columns[a->page.n_sql_columns++] = copy;
    }
    return 0;
}

static int read_value(struct answer *a, struct sandbox *s, int column, Heapwire__SqlValue *out, size_t *size_bytes)
{
    int type = sqlite3_column_type(s->statement, column);
    if (type == SQLITE_INTEGER) {
        out->value_case = HEAPWIRE__SQL_VALUE__VALUE_INTEGER;
        out->integer = sqlite3_column_int64(s->statement, column);
    } else if (type == SQLITE_FLOAT) {
        out->value_case = HEAPWIRE__SQL_VALUE__VALUE_REAL;
        out->real = sqlite3_column_double(s->statement, column);
    } else if (type != SQLITE_NULL) {
        const void *data = sqlite3_column_blob(s->statement, column);
        if (!data && sqlite3_errcode(s->db) != SQLITE_ROW) return sandbox_fail(s);
        *size_bytes = data ? (size_t)sqlite3_column_bytes(s->statement, column) : 0;
        if (type == SQLITE_BLOB) {
            out->value_case = HEAPWIRE__SQL_VALUE__VALUE_BLOB;
            out->blob = (ProtobufCBinaryData){*size_bytes, (uint8_t *)arena_copy(&a->arena, data, *size_bytes)};
            return out->blob.data ? 0 : error_no_memory(a->q->err);
        }
        out->value_case = HEAPWIRE__SQL_VALUE__VALUE_TEXT;
        TRY(copy_text(a, data ? data : "", *size_bytes, &out->text));
        *size_bytes = strlen(out->text);
    }
    return 0;
}

static int add_row(struct answer *a, struct sandbox *s)
{
    size_t count = (size_t)sqlite3_column_count(s->statement), row_bytes = 0;
    Heapwire__SqlRow *row;
    Heapwire__SqlValue *values;
    TRY(answer_add(a, sql_rows, row, 0));
    TRY(arena_new(&a->arena, values, count, a->q->err));
    TRY(arena_new(&a->arena, row->values, count, a->q->err));
    for (size_t i = 0; i < count; i++) {
        size_t size_bytes = 0;
        heapwire__sql_value__init(&values[i]);
        row->values[row->n_values++] = &values[i];
        TRY(read_value(a, s, (int)i, &values[i], &size_bytes));
        TRY(add_to_row(a, &row_bytes, size_bytes));
    }
    return 0;
}

static int add_rows(struct answer *a, struct sandbox *s)
{
    TRY(add_columns(a, s));
    int rc;
    while ((rc = sandbox_step(s)) > 0) TRY(add_row(a, s));
    return rc;
}

struct task {
    struct query query;
    const char *sql;
    const struct sql_limits *limits;
    struct sql_usage *usage;
    int rc;
};

static void run(void *task)
{
    struct task *t = task;
    struct answer a = answer_begin(&t->query);
    struct sandbox sandbox = {0};
    int rc = query_select(a.q, NULL);
    if (rc == 0) rc = sandbox_open(&sandbox, a.q, t->sql, t->limits, t->usage);
    if (rc == 0) rc = add_rows(&a, &sandbox);
    sandbox_close(&sandbox);
    t->rc = rc == 0 ? answer_finish(&a) : rc;
    answer_free(&a);
    query_free(a.q);
}

int sql_answer(struct view *v, const char *sql, const struct sql_limits *limits, struct sql_usage *usage,
               const struct query_sink *sink, struct heapwire_error *err)
{
    /* When SQLite flattens subqueries it joins their expressions, past its own limit on depth. So it can recurse about
     * once per byte of the SQL, which overflows a usual stack. */
    const uv_thread_options_t options = {UV_THREAD_HAS_STACK_SIZE, (size_t)SANDBOX_MAX_SQL_BYTES * 2048};
    struct task task = {.query = {.view = v, .sink = sink, .err = err}, .sql = sql, .limits = limits, .usage = usage};
    uv_thread_t thread;
    int result = uv_thread_create_ex(&thread, &options, run, &task);
    if (result < 0)
        return error_set(err, HEAPWIRE_EFAILED, "the collector cannot start a thread: %s", uv_strerror(result));
    uv_thread_join(&thread);
    return task.rc;
}
