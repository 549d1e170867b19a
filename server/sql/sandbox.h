/* sandbox.h: runs a client's SQL on a session, in a database of its own where it can only read, within limits.
 * Threads: one for the whole life of a sandbox, which has no other sandbox meanwhile. */
#ifndef HEAPWIRE_SERVER_SQL_SANDBOX_H
#define HEAPWIRE_SERVER_SQL_SANDBOX_H

#include <sqlite3.h>

#include "server/sql/costly.h"
#include "server/sql/meter.h"
#include "server/sql/sql.h"
#include "server/sql/tables/source.h"

enum { SANDBOX_MAX_SQL_BYTES = 64 << 10 };

struct sandbox {
    sqlite3 *db;
    sqlite3_stmt *statement;
    struct source source;
    struct meter meter;
    struct costly costly;
    uint64_t step_count, max_step_count;
    uint64_t start_cpu_ns, max_cpu_ns;
    bool was_denied;
};

/* Prepares the one statement in sql. The query has everything selected. Call sandbox_close() also after a failure. */
int sandbox_open(struct sandbox *s, struct query *q, const char *sql, const struct sql_limits *limits,
                 struct sql_usage *usage);

/* Returns 1 if s->statement has a row, 0 after the last, or a failure. */
int sandbox_step(struct sandbox *s);

/* Says why a call on the statement failed. */
int sandbox_fail(struct sandbox *s);

void sandbox_close(struct sandbox *s);

#endif
