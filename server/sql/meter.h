/* meter.h: limits the memory and the temporary files that SQLite takes for one query.
 *
 * SQLite's own heap limit is for the whole process, so a query that reached it would make ingest fail. Instead this
 * stands before SQLite's allocator and counts by thread. SQLite has one allocator for a process, and passes it no
 * context, so that hook and the thread's current meter are all that is global.
 * Threads: a meter is for the thread that began it. */
#ifndef HEAPWIRE_SERVER_SQL_METER_H
#define HEAPWIRE_SERVER_SQL_METER_H

#include <stdbool.h>
#include <stdint.h>

#include "proto/base/error.h"

struct gauge {
    int64_t max_bytes, max_shared_bytes; /* For this query, and for all that share a count together. */
    int64_t used_bytes;
    _Atomic int64_t *shared_bytes;
    enum { GAUGE_WITHIN, GAUGE_PAST_OWN, GAUGE_PAST_SHARED } state;
};

struct meter {
    struct gauge memory, files;
    const bool *is_paused; /* While this is true, memory is neither counted nor refused. */
};

/* A VFS that opens only nameless temporary files, on the meter of the thread that opens them. */
#define METER_VFS "heapwire-metered"

/* SQLite takes another allocator only before its first use, so call this before that. Later calls do nothing. */
void meter_install(void);

/* The meter is zeroed but for its limits, its shared counts and is_paused. Close its connection before meter_end(). */
int meter_begin(struct meter *m, struct heapwire_error *err);
void meter_end(struct meter *m);

/* Fails, naming the limit, if the meter has refused anything. */
int meter_check(const struct meter *m, struct heapwire_error *err);

#endif
