/* sql.h: answers an SqlQuery. Threads: it waits on disk, so it does not belong on the loop. */
#ifndef HEAPWIRE_SERVER_SQL_SQL_H
#define HEAPWIRE_SERVER_SQL_SQL_H

#include "server/query/query.h"

/* What is shared holds for all queries of the process together. */
struct sql_limits {
    int64_t memory_bytes, shared_memory_bytes;
    int64_t file_bytes, shared_file_bytes; /* Temporary files, as for a sort. */
    uint64_t step_count, steps_per_record; /* Of SQLite's virtual machine. The two are added up. */
    uint64_t cpu_ns, cpu_ns_per_record;    /* Likewise. One step can be slow, as on a long value. */
};

extern const struct sql_limits sql_default_limits; /* As docs/limits.md gives them. */

/* As query_answer(), but the sink is called on another thread, while this one waits.
 * A view of a live session must come from capture_snapshot(). */
int sql_answer(struct view *v, const char *sql, const struct sql_limits *limits, const struct query_sink *sink,
               struct heapwire_error *err);

#endif
