/* An input is a list of edits to the kept session file. They get right checksums, as a forger would give them, so they
 * reach the queries. Any query may then fail, and none may misbehave. */
#include <sqlite3.h>
#include <string.h>

#include "proto/base/numbers.h"
#include "server/finish/finish.h"
#include "server/store/checksum.h"
#include "server/store/codec.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/queries.h"

enum { MAX_EDITS = 8, ROW_VALUES = 6, MAX_COLUMN_BYTES = 1 << 20 };

static const struct {
    const char *name, *key, *columns[10];
} tables[] = {
    {"session",
     "rowid",
     {"end_cause", "duration_ns", "record_count", "resolved_code_count", "summarized", "frame_count"}},
    {"allocators", "id", {"id", "kind", "key", "allocation_count", "peak_ns", "peak_position", "peak_next_id"}},
    {"marks", "rowid", {"time_ns", "position", "next_id"}},
    {"frames", "number", {"time_ns", "position", "next_id"}},
    {"blocks", "number", {"number", "record_count", "allocation_count", "first_ns", "last_ns"}},
    {"chunks", "id", {"list", "id", "row_count", "low_id", "high_id", "position"}},
};

static const struct {
    const char *name, *key, *column;
    bool is_packed;
} blobs[] = {
    {"blocks", "number", "summary", false}, {"block_data", "number", "data", true}, {"chunk_data", "id", "data", true}};

static struct heapwire_error err;

static void sql_checksum(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    struct value values[ROW_VALUES];
    for (int i = 0; i < count; i++) {
        bool is_blob = sqlite3_value_type(arguments[i]) == SQLITE_BLOB;
        values[i] = is_blob ? value_blob(sqlite3_value_blob(arguments[i]), (size_t)sqlite3_value_bytes(arguments[i]))
                            : value_number((uint64_t)sqlite3_value_int64(arguments[i]));
    }
    sqlite3_result_int64(context, checksum_of_values(values, (size_t)count));
}

/* Writes a few bytes of the input over a place in the target, or cuts it there. */
static void overwrite(struct bytes *target, struct input *in)
{
    size_t at = input_number(in, 2) % (target->count + 1);
    struct input with = input_take(in, input_number(in, 1) % 12);
    size_t end = input_bytes(with) ? max_u64(target->count, at + input_bytes(with)) : at;
    target->count = at;
    REQUIRE(bytes_append(target, with.next, input_bytes(with), &err) == 0, err.message);
    target->count = end;
}

/* edited(blob, is_packed), with the input as its user data. */
static void sql_edited(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    (void)count;
    static struct codec codec;
    struct input *in = sqlite3_user_data(context);
    const void *data = sqlite3_value_blob(arguments[0]);
    codec.blob.count = 0;
    REQUIRE(bytes_append(&codec.blob, data, (size_t)sqlite3_value_bytes(arguments[0]), &err) == 0, err.message);
    unsigned column_count = 0;
    while (sqlite3_value_int(arguments[1]) && column_count < CODEC_MAX_COLUMNS &&
           codec_unpack(&codec, 1U << column_count, MAX_COLUMN_BYTES, 0, &err) == 0)
        column_count++;
    overwrite(column_count ? &codec.columns[input_number(in, 1) % column_count] : &codec.blob, in);
    if (column_count) codec.blob.count = 0;
    for (unsigned i = 0; i < column_count; i++)
        REQUIRE(codec_pack(&codec, codec.columns[i].items, codec.columns[i].count, NULL, &err) == 0, err.message);
    sqlite3_result_blob64(context, codec.blob.items, codec.blob.count, SQLITE_TRANSIENT);
}

static void run_sql(sqlite3 *db, const char *sql)
{
    REQUIRE(sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK, sqlite3_errmsg(db));
}

static char *next_edit(struct input *in)
{
    size_t which = input_number(in, 1) % (COUNT_OF(tables) + 2 * COUNT_OF(blobs));
    int row = (int)(input_number(in, 1) % 9);
    if (which >= COUNT_OF(tables)) {
        which %= COUNT_OF(blobs);
        return sqlite3_mprintf("UPDATE %s SET %s = edited(%s, %d) WHERE %s = %d %% (1 + (SELECT max(%s) FROM %s))",
                               blobs[which].name, blobs[which].column, blobs[which].column, blobs[which].is_packed,
                               blobs[which].key, row, blobs[which].key, blobs[which].name);
    }
    size_t column_count = 1;
    while (tables[which].columns[column_count]) column_count++;
    const char *column = tables[which].columns[input_number(in, 1) % column_count];
    unsigned form = (unsigned)input_number(in, 1) % 4;
    long long value = form == 0 ? (long long)input_number(in, 8) : (int16_t)input_number(in, 2);
    const char *base = strcmp(column, "end_cause") == 0 ? "NULL" : form >= 2 ? column : "0";
    return sqlite3_mprintf(
        "UPDATE OR IGNORE %s SET %s = CAST(%s + %lld AS INTEGER) WHERE %s = %d %% (1 + (SELECT max(%s) FROM %s))",
        tables[which].name, column, base, value, tables[which].key, row, tables[which].key, tables[which].name);
}

static void forge(const char *path, struct input *in)
{
    sqlite3 *db;
    REQUIRE(sqlite3_open(path, &db) == SQLITE_OK, path);
    sqlite3_create_function(db, "crc", ROW_VALUES, SQLITE_UTF8, NULL, sql_checksum, NULL, NULL);
    sqlite3_create_function(db, "edited", 2, SQLITE_UTF8, in, sql_edited, NULL, NULL);
    run_sql(db, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN; UPDATE marks SET name = 'a'");
    for (int i = 0; i < MAX_EDITS && input_bytes(*in); i++) {
        char *sql = next_edit(in);
        run_sql(db, sql);
        sqlite3_free(sql);
    }
    run_sql(db, "UPDATE blocks SET checksum = crc(number, record_count, allocation_count, first_ns, last_ns, summary);"
                "UPDATE chunks SET checksum = crc(list, id, row_count, low_id, high_id, position); COMMIT");
    sqlite3_close(db);
}

static void copy_fixture(const char *path)
{
    static char bytes[1 << 18];
    FILE *from = fopen(FIXTURE_PATH, "rb"), *to = fopen(path, "wb");
    REQUIRE(from && to, FIXTURE_PATH);
    size_t size_bytes = fread(bytes, 1, sizeof bytes, from);
    REQUIRE(feof(from) && fwrite(bytes, 1, size_bytes, to) == size_bytes && fclose(to) == 0, path);
    fclose(from);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct input in = {data, data + size_bytes};
    uint64_t choice = input_number(&in, 2);
    const char *path = fuzz_fresh_path();
    copy_fixture(path);
    forge(path, &in);
    if (choice % 4 == 0) finish_file(path, STORE_WRITE, END_COLLECTOR_CRASHED, (struct symbol_dirs){0}, &err);
    struct view *v;
    if (view_open(path, &v, &err) < 0) return 0;
    if (view_abandon(v, &err) == 0) queries_ask_all(v, choice, &err);
    view_close(v);
    return 0;
}
