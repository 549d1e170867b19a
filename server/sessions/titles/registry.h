/* registry.h: what one collector's threads share: its store, and the titles that are connected to it.
 * Threads: any. Nothing slow is done under the mutex, so the loop may take it too. */
#ifndef HEAPWIRE_SERVER_SESSIONS_TITLES_REGISTRY_H
#define HEAPWIRE_SERVER_SESSIONS_TITLES_REGISTRY_H

#include <stdbool.h>
#include <stdint.h>
#include <uv.h>

#include "heapwire.pb-c.h"
#include "server/ingest/capture.h"
#include "server/sessions/directory/lock_file.h"
#include "server/sessions/titles/log.h"
#include "server/sessions/titles/title_link.h"
#include "server/sql/sql.h"

/* An agent that is connected, or whose capture waits for it to come back. Its presence owns it. */
struct title {
    const Heapwire__Process *process;
    char *program, *host; /* Valid UTF-8. */

    /* Under the mutex. */
    struct title *next;
    char address[ADDRESS_TEXT_BYTES];
    struct title_link link;
    uint64_t away_since_ms; /* When its link broke, or 0. */
    bool is_dead;           /* Its launcher has seen the process end. */
    bool stop_wanted;       /* It has been told to end its capture, and may not have heard. */
    uint64_t id;            /* 0 until the store has given it one. */
    bool leaving;           /* Its connection has ended, and what it sent is being stored. */
    uint64_t session_id;    /* 0 while it waits. */
    uint32_t kinds;
    struct capture *capture; /* NULL while it waits, and while its session's file is being closed. */
    unsigned borrower_count; /* Threads that are using `capture`. */
};

uint64_t title_away_ns(const struct title *title); /* 0 unless it is away. Needs the mutex. */

/* A request's wish to hear that a title has carried out a command. */
struct expectation {
    struct expectation *next;
    uint64_t title_id;
    const char *mark;    /* The mark's name, or NULL for the beginning of a capture. */
    uint64_t session_id; /* Set once it has happened. */
};

struct registry {
    /* Fixed once the collector has started. */
    char *store_dir; /* Absolute. */
    struct symbol_dirs symbol_dirs;
    uint64_t max_session_bytes, max_session_memory_bytes;
    struct keep keep;
    unsigned away_limit_ms; /* How long a session stays live for a title whose link has broken. */
    bool opens_paths;
    bool is_shared; /* It has a token for others, who may be on other machines. */
    struct contact contact;
    struct log log;
    struct arena arena;

    struct sql_usage sql_usage;

    uv_mutex_t mutex;
    uv_cond_t changed; /* Broadcast whenever something below, or in a title, changes. */
    bool is_stopping;
    struct title *titles;
    struct expectation *expectations;
    unsigned handshake_count; /* Connections that have yet to say hello. */
    /* The lowest id that a session of a run seen here can have. UINT64_MAX before the first session. */
    uint64_t first_run_session_id;
};

/* Copies the paths, and leaves the other fixed fields to the caller, who owns *out and releases it with
 * registry_close(). */
int registry_open(const char *given_store_dir, struct symbol_dirs symbol_dirs, struct registry **out,
                  struct heapwire_error *err);
void registry_close(struct registry *r); /* Accepts NULL. */

void registry_lock(struct registry *r);
void registry_unlock(struct registry *r);
void registry_unlock_changed(struct registry *r);                 /* Also wakes all who wait. */
void registry_await_change(struct registry *r, unsigned most_ms); /* Needs the mutex. */

/* So that neither a slow debuginfod server nor a title that is away holds up the end of the collector. */
void registry_begin_stopping(struct registry *r);

void registry_count_handshakes(struct registry *r, int change);

/* These need the mutex. The first two return NULL if there is none. */
struct title *registry_title(struct registry *r, uint64_t title_id);
struct title *registry_title_of_session(struct registry *r, uint64_t session_id);
void registry_add_expectation(struct registry *r, struct expectation *expectation);
void registry_remove_expectation(struct registry *r, struct expectation *expectation);

#endif
