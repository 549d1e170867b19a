/* internal.h: what the files behind store.h share. */
#ifndef HEAPWIRE_SERVER_STORE_INTERNAL_H
#define HEAPWIRE_SERVER_STORE_INTERNAL_H

#include <sqlite3.h>
#include <stdatomic.h>

#include "server/store/store.h"

enum { STORE_BUSY_TIMEOUT_MS = 5000 };

struct store {
    sqlite3 *db;
    sqlite3_mutex *mutex; /* Recursive. It guards all but the path and the counts. */
    sqlite3_stmt *statements[STMT_COUNT], *made_statement;
    struct heapwire_error write_failure;
    struct syncer *syncer; /* Of a store that was opened to record. Fixed. */
    bool is_recording;
    uint32_t version; /* Of the file's format. */
    /* A forged file can lead SQLite through the same pages without end. So the steps of one statement, and the bytes
     * that it gives, are each limited to a multiple of the file's size. There is no limit on a file made here. */
    uint64_t max_work, step_count;
    atomic_uint reference_count, rollback_count;
    atomic_uint waiting_count;            /* Of threads that want the mutex. */
    atomic_uint hold_counts[2], hold_age; /* New holds count under the age's lowest bit. */
    atomic_uint_fast64_t written_bytes;
    char path[];
};

/* Words SQLite's last failure, as "cannot ACTION PATH: cause" or as damage, and returns it. */
int store_fail(struct store *s, const char *action, struct heapwire_error *err);

/* Syncs SQLITE_FCNTL_FILE_POINTER or SQLITE_FCNTL_JOURNAL_POINTER, which is the log. */
int store_sync_file(struct store *s, int which, struct heapwire_error *err);

/* Makes an empty file, with the access that its folder calls for. */
int store_create_file(const char *path, struct heapwire_error *err);

/* Begins a read transaction. Returns SQLite's result. */
int store_try_reading(struct store *s);

#endif
