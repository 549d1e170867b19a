/* lock_file.h: says which process has a session or a title, and how to reach it.
 *
 * A claim on PATH is the OS's lock on the side file PATH.lock. That file holds a token, so only its owner can read it,
 * and a group that may write to the store. Threads: calls wait on disk. */
#ifndef HEAPWIRE_SERVER_SESSIONS_DIRECTORY_LOCK_FILE_H
#define HEAPWIRE_SERVER_SESSIONS_DIRECTORY_LOCK_FILE_H

#include <stdbool.h>
#include <stdint.h>

#include "proto/base/error.h"
#include "proto/os/files.h"
#include "proto/wire/address.h"
#include "server/collector.h"

/* How the other collectors on a store reach this one. */
struct contact {
    char address[ADDRESS_TEXT_BYTES];
    char token[COLLECTOR_TOKEN_BYTES];
};

struct claim {
    bool held; /* A zeroed claim is not held. */
    uv_file file;
    char path[FILES_PATH_BYTES];
};

/* Does not wait: if another has the claim, this succeeds and out->held is false. */
int claim_try(const char *path, struct claim *out, struct heapwire_error *err);

/* For a path that is new, which others hold at most for the moment of a look. */
int claim_take(const char *path, struct claim *out, struct heapwire_error *err);

/* id is what the holder calls the session or title. */
int claim_publish(struct claim *claim, const struct contact *contact, uint64_t id, struct heapwire_error *err);

void claim_release(struct claim *claim); /* Removes the side file. Accepts a claim that is not held. */

enum claim_state {
    CLAIM_FREE,
    CLAIM_ABANDONED, /* Its holder died. */
    CLAIM_BUSY,      /* Held for a short job, with nothing published. */
    CLAIM_PUBLISHED, /* Only this one fills *contact and *id. */
    CLAIM_FOREIGN,   /* The side file cannot be read, as when it is another user's. */
};

/* Writes nothing, so it works in a read-only folder. */
enum claim_state claim_look(const char *path, struct contact *contact, uint64_t *id);

#endif
