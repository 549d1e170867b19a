/* directory.h: the names and ids in a store directory.
 *
 *   ID.heapwire                          a session
 *   .title-ID                            what the lock on a connected title is named after
 *   .last-session-id, .last-title-id     the highest ids given out, so that none is given twice
 *   .agent-token-UID                     see agent_token.h
 *
 * Threads: calls wait on disk. Any number of threads and processes may use one store. */
#ifndef HEAPWIRE_SERVER_SESSIONS_DIRECTORY_DIRECTORY_H
#define HEAPWIRE_SERVER_SESSIONS_DIRECTORY_DIRECTORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/base/error.h"
#include "proto/os/files.h"

/* After a session's path: the copy that is being prepared to take its place. */
#define DIRECTORY_COPY_SUFFIX "-new"

enum directory_kind { DIRECTORY_SESSION, DIRECTORY_TITLE };

/* The longest path of a store that leaves room for the names in it. */
enum { DIRECTORY_MAX_PATH_BYTES = FILES_PATH_BYTES - 64 };

struct id_list {
    uint64_t *ids; /* Ascending. The caller frees it. */
    size_t count;
};

/* True if text is just a number that can be an id. */
bool directory_parse_id(const char *text, uint64_t *out);

void directory_path(const char *dir, enum directory_kind kind, uint64_t id, char path[FILES_PATH_BYTES]);

/* A store that does not exist is empty. */
int directory_list(const char *dir, enum directory_kind kind, struct id_list *out, struct heapwire_error *err);

/* Makes the store if need be. */
int directory_new_id(const char *dir, enum directory_kind kind, uint64_t *out, struct heapwire_error *err);

/* Keeps the ids of all sessions now in the store from being given out, even those of files that were copied in. */
int directory_retire_ids(const char *dir, struct heapwire_error *err);

/* Removes a session file and what SQLite keeps beside it, and waits for the disk. The caller has its lock. */
int directory_remove_session(const char *path, struct heapwire_error *err);

#endif
