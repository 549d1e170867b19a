/* event.h: one event, as it is read back from a message. heapwire.proto's EventKind says what the fields mean. */
#ifndef HEAPWIRE_AGENT_FILE_EVENT_H
#define HEAPWIRE_AGENT_FILE_EVENT_H

#include "heapwire.pb-c.h"
#include "proto/wire/wire.h"

enum { SENT_EXTRAS = 3, SENT_ARENA_AS_BEFORE = 1 };

struct sent_event {
    uint64_t time_ns, address, size_bytes, extras[SENT_EXTRAS];
    uint32_t kind, thread;
};

/* A block or a mapping in a snapshot's list, with the second value that SnapshotBlocks has for it. */
struct listed {
    uint64_t key, value;
};

#define LISTED_BLOCK(address, size_bytes, kind)                                                                        \
    ((struct listed){(address), (size_bytes) << 2 | HEAPWIRE__SNAPSHOT_BLOCKS__KIND__KIND_##kind})

#endif
