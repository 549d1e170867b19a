#include "server/sql/sandbox.h"

#include <inttypes.h>

#include "proto/os/system.h"
#include "server/sql/plain_tables.h"
#include "server/sql/tables/module.h"

enum { STEPS_PER_CHECK = 1024, MAX_VALUE_MIB = 4 };

static bool is_among(const char *name, const char *const *names)
{
    while (*names && sqlite3_stricmp(name, *names) != 0) names++;
    return *names;
}

static int authorize(void *sandbox, int action, const char *first, const char *second, const char *schema,
                     const char *view)
{
    static const char *const pragmas[] = {"table_info", "table_xinfo", "table_list", "function_list", NULL};
    static const char *const barred_functions[] = {"load_extension", "fts3_tokenizer", NULL};
    (void)schema, (void)view;
    bool is_allowed = action == SQLITE_SELECT || action == SQLITE_READ || action == SQLITE_RECURSIVE ||
                      (action == SQLITE_FUNCTION && !is_among(second, barred_functions)) ||
                      (action == SQLITE_PRAGMA && is_among(first, pragmas)) ||
                      /* SQLite asks this when it sets up a table such as json_each, and writes nothing. */
                      (action == SQLITE_UPDATE && strcmp(first, "sqlite_master") == 0);
    ((struct sandbox *)sandbox)->was_denied |= !is_allowed;
    return is_allowed ? SQLITE_OK : SQLITE_DENY;
}

static int check_spending(const struct sandbox *s, struct heapwire_error *err)
{
    const char *advice =
        "look for a join or a recursion that lacks a condition, or use the SQLite extension, which has no limit";
    if (s->step_count > s->max_step_count)
        return error_set(err, HEAPWIRE_ELIMIT, "the query ran past the limit of %" PRIu64 " steps: %s",
                         s->max_step_count, advice);
    if (system_thread_cpu_ns() - s->start_cpu_ns <= s->max_cpu_ns) return 0;
    return error_set(err, HEAPWIRE_ELIMIT, "the query ran past the limit of %.1f s of CPU time: %s",
                     (double)s->max_cpu_ns / 1e9, advice);
}

/* Returns whether the query is to stop. */
static bool spend(void *sandbox, uint64_t step_count)
{
    struct sandbox *s = sandbox;
    struct query *q = s->source.q;
    s->step_count += step_count;
    if (s->source.has_failed) return true;
    int rc = check_spending(s, q->err);
    if (rc == 0) rc = query_progress(q, "running the query", 0, 0);
    s->source.has_failed = rc < 0;
    return rc < 0;
}

static int count_steps(void *sandbox)
{
    return spend(sandbox, STEPS_PER_CHECK);
}

static int refuse_writing(struct heapwire_error *err)
{
    return error_set(err, HEAPWIRE_EINVALID,
                     "the SQL may only read: it cannot write, attach a file, load code or change a setting");
}

int sandbox_fail(struct sandbox *s)
{
    struct heapwire_error *err = s->source.q->err;
    if (s->source.has_failed) return err->code;
    TRY(meter_check(&s->meter, err));
    if (s->was_denied) return refuse_writing(err);
    switch (sqlite3_errcode(s->db)) {
    case SQLITE_TOOBIG:
        return error_set(err, HEAPWIRE_ELIMIT, "a value in the query is past the limit of %d MiB", MAX_VALUE_MIB);
    case SQLITE_ERROR:
    case SQLITE_MISMATCH: return error_set(err, HEAPWIRE_EINVALID, "SQL: %s", sqlite3_errmsg(s->db));
    default: return error_set(err, HEAPWIRE_EFAILED, "cannot run the query: %s", sqlite3_errmsg(s->db));
    }
}

static void restrict_database(struct sandbox *s)
{
    sqlite3_db_config(s->db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(s->db, SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, 0, NULL);
    /* A misspelt "column" would otherwise be taken for a string. */
    sqlite3_db_config(s->db, SQLITE_DBCONFIG_DQS_DML, 0, NULL);
    sqlite3_limit(s->db, SQLITE_LIMIT_ATTACHED, 0);
    sqlite3_limit(s->db, SQLITE_LIMIT_WORKER_THREADS, 0);
    sqlite3_limit(s->db, SQLITE_LIMIT_LENGTH, MAX_VALUE_MIB << 20);
    sqlite3_set_authorizer(s->db, authorize, s);
    sqlite3_progress_handler(s->db, STEPS_PER_CHECK, count_steps, s);
}

static int prepare(struct sandbox *s, const char *sql)
{
    struct heapwire_error *err = s->source.q->err;
    const char *rest;
    if (sqlite3_prepare_v2(s->db, sql, -1, &s->statement, &rest) != SQLITE_OK) return sandbox_fail(s);
    if (!s->statement) return error_set(err, HEAPWIRE_EINVALID, "the SQL has no statement");
    if (!sqlite3_stmt_readonly(s->statement)) return refuse_writing(err);
    if (sqlite3_bind_parameter_count(s->statement))
        return error_set(err, HEAPWIRE_EINVALID, "the SQL has a parameter, which would have no value");
    sqlite3_stmt *second = NULL;
    int result = sqlite3_prepare_v2(s->db, rest, -1, &second, NULL);
    if (result == SQLITE_NOMEM) return sandbox_fail(s);
    bool has_more = result != SQLITE_OK || second;
    sqlite3_finalize(second);
    return has_more ? error_set(err, HEAPWIRE_EINVALID, "the SQL may have only one statement") : 0;
}

int sandbox_open(struct sandbox *s, struct query *q, const char *sql, const struct sql_limits *limits,
                 struct sql_usage *usage)
{
    static const char *const kept_modules[] = {"json_each", "json_tree", NULL};
    *s = (struct sandbox){.source = {.q = q, .is_reading = true},
                          .meter = {.memory = {.max_bytes = limits->memory_bytes,
                                               .max_shared_bytes = limits->shared_memory_bytes,
                                               .shared_bytes = &usage->memory_bytes},
                                    .files = {.max_bytes = limits->file_bytes,
                                              .max_shared_bytes = limits->shared_file_bytes,
                                              .shared_bytes = &usage->file_bytes},
                                    .is_paused = &s->source.is_reading},
                          .costly = {.spend = spend, .context = s},
                          .max_step_count = limits->step_count + limits->steps_per_record * q->view->facts.record_count,
                          .start_cpu_ns = system_thread_cpu_ns(),
                          .max_cpu_ns = limits->cpu_ns + limits->cpu_ns_per_record * q->view->facts.record_count};
    if (strlen(sql) > SANDBOX_MAX_SQL_BYTES)
        return error_set(q->err, HEAPWIRE_ELIMIT, "the SQL has %zu bytes, and the limit is %d", strlen(sql),
                         SANDBOX_MAX_SQL_BYTES);
    TRY(meter_begin(&s->meter, q->err));
    /* Without a name, it goes to a temporary file once it outgrows its cache. */
    if (sqlite3_open_v2("", &s->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, METER_VFS) != SQLITE_OK)
        return sandbox_fail(s);
    sqlite3_drop_modules(s->db, (const char **)kept_modules);
    int rc = plain_tables_load(s->db, q, sql);
    TRY(meter_check(&s->meter, q->err));
    TRY(rc);
    if (module_add_tables(s->db, "main", &s->source, NULL) != SQLITE_OK) return sandbox_fail(s);
    restrict_database(s);
    if (costly_guard(&s->costly, s->db) != SQLITE_OK) return error_no_memory(q->err);
    s->source.is_reading = false;
    return prepare(s, sql);
}

int sandbox_step(struct sandbox *s)
{
    int result = sqlite3_step(s->statement);
    return result == SQLITE_ROW ? 1 : result == SQLITE_DONE ? 0 : sandbox_fail(s);
}

void sandbox_close(struct sandbox *s)
{
    sqlite3_finalize(s->statement);
    sqlite3_close(s->db);
    costly_close(&s->costly);
    meter_end(&s->meter);
    source_clear(&s->source);
}
