/* sql.c: runs one SQL statement on a session, and prints its rows as they arrive. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/text.h"
#include "tools/analysis/base/format.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/write/table.h"

enum { ROWS_PER_FLUSH = 10000, BYTES_PER_FLUSH = 16 << 20, CELL_BYTES = 48 };

/* For rows with more columns than a table can have, which get a line per value. */
static const struct table_column upright_columns[] = {
    {"ROW", TABLE_RIGHT, 0}, {"COLUMN", TABLE_LEFT, 0}, {"VALUE", TABLE_LEFT, 0}, {0}};

struct printer {
    struct invocation *call;
    struct json_writer json;
    struct table table;
    struct table_column *columns; /* Set by the first page. */
    size_t column_count, held_bytes;
    uint64_t row_count;
    bool has_flushed;
};

#define VALUE(name) HEAPWIRE__SQL_VALUE__VALUE_##name

/* The shortest that reads back as the same number, and does not look like an integer. */
static struct formatted format_real(double value)
{
    struct formatted out;
    if (!isfinite(value)) {
        snprintf(out.text, sizeof out.text, "%s9e999", value < 0 ? "-" : "");
        return out;
    }
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(out.text, sizeof out.text, "%.*g", digits, value);
        if (strtod(out.text, NULL) == value) break;
    }
    if (!strpbrk(out.text, ".e")) memcpy(out.text + strlen(out.text), ".0", sizeof ".0");
    return out;
}

/* As SQL spells it: x'00ff'. */
static char *format_blob(ProtobufCBinaryData blob)
{
    char *text = memory_zeroed(2 * blob.len + sizeof "x''", 1), *end = text_append(text, "x'");
    for (size_t i = 0; i < blob.len; i++) {
        *end++ = "0123456789abcdef"[blob.data[i] >> 4];
        *end++ = "0123456789abcdef"[blob.data[i] & 15];
    }
    *end = '\'';
    return text;
}

static char *format_value(const Heapwire__SqlValue *value)
{
    switch (value->value_case) {
    case VALUE(INTEGER): return memory_format("%" PRId64, value->integer);
    case VALUE(REAL): return memory_copy(format_real(value->real).text);
    case VALUE(TEXT): return memory_copy(*value->text ? value->text : "''");
    case VALUE(BLOB): return format_blob(value->blob);
    default: return memory_copy("NULL");
    }
}

static void emit_row(struct json_writer *w, const Heapwire__SqlRow *row)
{
    emit_array(w, NULL);
    for (size_t i = 0; i < row->n_values; i++) {
        const Heapwire__SqlValue *value = row->values[i];
        char *blob = value->value_case == VALUE(BLOB) ? format_blob(value->blob) : NULL;
        switch (value->value_case) {
        case VALUE(INTEGER): emit_signed(w, NULL, value->integer); break;
        case VALUE(REAL): emit_literal(w, NULL, format_real(value->real).text); break;
        case VALUE(TEXT): emit_string(w, NULL, value->text); break;
        case VALUE(BLOB): emit_string(w, NULL, blob); break;
        default: emit_null(w, NULL);
        }
        free(blob);
    }
    emit_array_end(w);
}

static void add_row(struct printer *p, const Heapwire__SqlRow *row)
{
    for (size_t i = 0; i < row->n_values; i++) {
        const Heapwire__SqlValue *value = row->values[i];
        bool is_number = value->value_case == VALUE(INTEGER) || value->value_case == VALUE(REAL);
        if (value->value_case && !is_number) p->columns[i].fit = TABLE_LEFT;
        if (p->table.columns == upright_columns) {
            table_add(&p->table, STYLE_DIM, format_id(p->row_count).text);
            table_add(&p->table, STYLE_PLAIN, p->columns[i].heading);
        }
        char *text = format_value(value);
        p->held_bytes += CELL_BYTES + strlen(text);
        table_take(&p->table, value->value_case ? STYLE_PLAIN : STYLE_DIM, text);
    }
    if (p->row_count % ROWS_PER_FLUSH && p->held_bytes < BYTES_PER_FLUSH) return;
    table_flush(&p->table);
    p->held_bytes = 0;
    p->has_flushed = true;
}

static void begin(struct printer *p, const Heapwire__Response *page)
{
    struct invocation *call = p->call;
    p->column_count = page->n_sql_columns;
    p->columns = invocation_keep(call, calloc(p->column_count + 1, sizeof *p->columns));
    for (size_t i = 0; i < p->column_count; i++)
        p->columns[i] = (struct table_column){invocation_keep(call, strdup(page->sql_columns[i])), TABLE_RIGHT, 0};
    p->table = table_begin(&call->out, p->column_count > TABLE_MAX_COLUMNS ? upright_columns : p->columns, 0);
    if (!call->json) return;
    emit_object(&p->json, NULL);
    emit_strings(&p->json, "columns", page->sql_columns, page->n_sql_columns);
    emit_array(&p->json, "rows");
}

static void finish(struct printer *p, const Heapwire__Status *status)
{
    const struct terminal *t = &p->call->out;
    if (p->call->json) {
        emit_array_end(&p->json);
        answer_emit_status(&p->json, status);
        emit_object_end(&p->json);
        return;
    }
    /* The status comes last, which is too late for a heading once rows have gone out. */
    if (!p->has_flushed) answer_print_heading(t, status);
    table_flush(&p->table);
    if (!p->row_count) terminal_line(t, STYLE_PLAIN, "No rows.");
    answer_print_warnings(t, status);
}

static int take_page(void *context, const Heapwire__Response *page, struct heapwire_error *err)
{
    struct printer *p = context;
    if (!p->columns) begin(p, page);
    for (size_t i = 0; i < page->n_sql_rows; i++) {
        if (page->sql_rows[i]->n_values != p->column_count)
            return error_set(err, HEAPWIRE_EPROTO, "a row in the collector's answer does not fit its columns");
        p->row_count++;
        if (p->call->json)
            emit_row(&p->json, page->sql_rows[i]);
        else
            add_row(p, page->sql_rows[i]);
    }
    if (page->last) finish(p, page->status);
    return 0;
}

/* Reads no more than the collector needs to say that it is too much. */
static int read_stdin(struct invocation *call, char **out)
{
    enum { MAX_BYTES = 512 << 10 };
    *out = invocation_keep(call, calloc(MAX_BYTES + 1, 1));
    size_t size_bytes = fread(*out, 1, MAX_BYTES, stdin);
    if (ferror(stdin)) return error_set(call->err, HEAPWIRE_EFAILED, "cannot read the SQL from stdin");
    return strlen(*out) == size_bytes ? 0 : error_set(call->err, HEAPWIRE_EINVALID, "the SQL has a NUL byte");
}

/* SQL that starts with a comment would be taken for an option. */
static void shield_comments(struct invocation *call)
{
    for (int i = 1; i < call->argc; i++)
        if (strncmp(call->argv[i], "--", 2) == 0 && strchr(call->argv[i], '\n'))
            call->argv[i] = invocation_keep(call, memory_format(" %s", call->argv[i]));
}

static int run(struct invocation *call)
{
    Heapwire__SqlQuery query = HEAPWIRE__SQL_QUERY__INIT;
    query.text = call->words.items[call->words.count - 1];
    if (strcmp(query.text, "-") == 0) TRY(read_stdin(call, &query.text));

    struct printer p = {.call = call, .json.file = stdout};
    int rc = connection_stream(call, &query.base, take_page, &p);
    table_discard(&p.table);
    return rc;
}

const struct command command_sql = {
    .name = "sql",
    .arguments = "[S] QUERY",
    .min_words = 1,
    .max_words = 2,
    .summary = "Run a read-only SQL query",
    .details = "The tables allocations, frees, stacks and stack_frames stand beside those of the session file, such as "
               "marks, frames and threads. Allocators overlap, so group by allocator or choose one. A QUERY of - is "
               "read from stdin.",
    .examples = "heapwire sql \"SELECT allocator, sum(unfreed_bytes) FROM allocations GROUP BY allocator\"\n"
                "heapwire sql \"PRAGMA table_info(allocations)\"",
    .run = run,
    .before_parsing = shield_comments,
};
