/* lock_file.h: says which process has a session or a title, and how to reach it.
 *
 * To lock PATH is to hold the OS's lock on the side file PATH.lock. That file holds a token, so only its owner can read
 * it, and a group that may write to the store. Threads: calls wait on disk. */
#ifndef HEAPWIRE_SERVER_SESSIONS_DIRECTORY_LOCK_FILE_H
#define HEAPWIRE_SERVER_SESSIONS_DIRECTORY_LOCK_FILE_H

#include <stdbool.h>
#include <stdint.h>

#include "proto/base/error.h"
#include "proto/os/files.h"
#include "proto/wire/address.h"
#include "proto/wire/wire.h"

/* How the other collectors on a store reach this one. */
struct contact {
    char address[ADDRESS_TEXT_BYTES];
    char token[WIRE_TOKEN_BYTES];
};

struct lock_file {
    bool held; /* A zeroed lock is not held. */
    uv_file file;
    char path[FILES_PATH_BYTES];
};

/* Does not wait: if another has the lock, this succeeds and out->held is false. */
int lock_file_try(const char *path, struct lock_file *out, struct heapwire_error *err);

/* For a path that is new, which others hold at most for the moment of a look. */
int lock_file_take(const char *path, struct lock_file *out, struct heapwire_error *err);

/* id is what the holder calls the session or title. */
int lock_file_publish(struct lock_file *lock, const struct contact *contact, uint64_t id, struct heapwire_error *err);

void lock_file_release(struct lock_file *lock); /* Removes the side file. Accepts a lock that is not held. */

enum lock_state {
    LOCK_FREE,
    LOCK_ABANDONED, /* Its holder died. */
    LOCK_BUSY,      /* Held for a short job, with nothing published. */
    LOCK_PUBLISHED, /* Only this one fills *contact and *id. */
    LOCK_FOREIGN,   /* The side file cannot be read, as when it is another user's. */
};

/* Writes nothing, so it works in a read-only folder. */
enum lock_state lock_file_look(const char *path, struct contact *contact, uint64_t *id);

#endif
