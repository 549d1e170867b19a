/* disk_room.h: tells when a session has to end, so that it can do so in order and leave the disk some room.
 * Threads: calls wait on disk, so none belongs on the loop. */
#ifndef HEAPWIRE_SERVER_INGEST_WRITE_DISK_ROOM_H
#define HEAPWIRE_SERVER_INGEST_WRITE_DISK_ROOM_H

#include <stdint.h>

#include "proto/base/error.h"
#include "proto/os/files.h"
#include "server/store/store.h"

struct disk_room {
    char path[FILES_PATH_BYTES];
    uint64_t next_look_ms;
};

void disk_room_watch(struct disk_room *r, const char *session_path);

/* Fails with HEAPWIRE_EFAILED once the free space is down to what the ending needs, and a margin for others. It looks
 * at the disk only as often as that could have come about. `live_bytes` is the size of the model in memory. */
int disk_room_check(struct disk_room *r, struct store *s, uint64_t live_bytes, struct heapwire_error *err);

#endif
