/* sql.h: answers an SqlQuery. Threads: it waits on disk, so it does not belong on the loop. */
#ifndef HEAPWIRE_SERVER_SQL_SQL_H
#define HEAPWIRE_SERVER_SQL_SQL_H

#include <stdatomic.h>

#include "server/query/engine/sink.h"
#include "server/query/view/view.h"

/* What is shared holds for all of a collector's queries together. */
struct sql_limits {
    int64_t memory_bytes, shared_memory_bytes;
    int64_t file_bytes, shared_file_bytes; /* Temporary files, as for a sort. */
    uint64_t step_count, steps_per_record; /* Of SQLite's virtual machine. The two are added up. */
    uint64_t cpu_ns, cpu_ns_per_record;    /* Likewise. One step can be slow, as on a long value. */
};

extern const struct sql_limits sql_default_limits; /* As docs/limits.md gives them. */

/* What those queries take at the moment. It starts zeroed. */
struct sql_usage {
    _Atomic int64_t memory_bytes, file_bytes;
};

/* As query_answer(), but the sink is called on another thread, while this one waits.
 * A view of a live session must have its plain_tables, and meter_install() must have been called. */
int sql_answer(struct view *v, const char *sql, const struct sql_limits *limits, struct sql_usage *usage,
               const struct query_sink *sink, struct heapwire_error *err);

#endif
