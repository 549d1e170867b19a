/* event.h: one event as the agent sent it. heapwire.proto's EventKind says what the fields mean. */
#ifndef HEAPWIRE_SERVER_INGEST_MODEL_EVENT_H
#define HEAPWIRE_SERVER_INGEST_MODEL_EVENT_H

#include "heapwire.pb-c.h"
#include "proto/wire/wire.h"
#include "server/store/block_writer.h"

enum { EVENT_EXTRAS = 3 };

struct event {
    struct origin origin;
    uint64_t address, size;
    union {
        uint64_t extras[EVENT_EXTRAS];
        const ProtobufCBinaryData *text;
    };
    uint32_t hash; /* The heap_hash() of the address. */
    uint16_t
        kind_byte; /* As it was sent. If that is a bare EVENT(HEAP_ALLOC) or EVENT(HEAP_FREE), `extras` is unset. */
    uint16_t kind;
};

static inline uint64_t event_extra(const struct event *e, unsigned index)
{
    return e->kind_byte > EVENT(HEAP_FREE) ? e->extras[index] : 0;
}

#endif
