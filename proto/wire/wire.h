/* wire.h: the framing and the limits that every peer shares. heapwire.proto describes them. */
#ifndef HEAPWIRE_PROTO_WIRE_WIRE_H
#define HEAPWIRE_PROTO_WIRE_WIRE_H

#include <stdbool.h>
#include <stdint.h>

enum {
    WIRE_VERSION = 1,
    WIRE_DEFAULT_PORT = 7719,
    WIRE_HEADER_BYTES = 4,
    WIRE_TOKEN_BYTES = 33, /* Of one that a collector makes up: 128 bits in hex, terminated. */

    WIRE_MAX_HELLO_BYTES = 64 << 10,
    WIRE_MAX_REQUEST_BYTES = 1 << 20,
    WIRE_MAX_MESSAGE_BYTES = 16 << 20,
    WIRE_MAX_EVENTS = 1 << 20, /* In one Events message. */
    WIRE_MAX_NAME_BYTES = 4096,
    WIRE_MAX_BUILD_ID_BYTES = 64,
    WIRE_MAX_SAMPLE_BYTES = 1 << 30,
    WIRE_MAX_STACK_DEPTH = 4096,
    WIRE_MAX_TAGS = 1 << 20,
    WIRE_MAX_TAG_NAME_BYTES = 1024,
    WIRE_MAX_TAG_DEPTH = 64,

    /* A byte of EventRun.kinds. */
    WIRE_KIND_BITS = 5,
    WIRE_KIND_MASK = (1 << WIRE_KIND_BITS) - 1,
    WIRE_MAX_EXTRAS = 7,

    /* The special code addresses of module 0. */
    WIRE_CODE_TOO_DEEP = 1,
    WIRE_CODE_UNWALKABLE = 2,
};

/* Short for a value of the generated enum EventKind. */
#define EVENT(name) HEAPWIRE__EVENT_KIND__EVENT_##name

/* Whether an event of this kind gives memory up, as a free does. Those are the odd kinds. */
static inline bool wire_is_release(unsigned kind_byte)
{
    return kind_byte & 1;
}

/* Whether the event with this byte of EventRun.kinds has a value in `sizes`, which its extras do not change. */
static inline bool wire_has_size(unsigned kind_byte)
{
    return (kind_byte & WIRE_KIND_MASK) != 1; /* EVENT_HEAP_FREE */
}

static inline void wire_put_length(uint8_t *header, uint32_t size_bytes)
{
    for (int i = 0; i < WIRE_HEADER_BYTES; i++) header[i] = (uint8_t)(size_bytes >> (8 * i));
}

static inline uint32_t wire_get_length(const uint8_t *header)
{
    return header[0] | (uint32_t)header[1] << 8 | (uint32_t)header[2] << 16 | (uint32_t)header[3] << 24;
}

enum { WIRE_VERDICT_LOST = 1, WIRE_VERDICT_NEAREST = 2, WIRE_VERDICT_BITS = 2 }; /* In SnapshotPart.verdicts. */

#define WIRE_MAPPED_BY_HEAP (UINT64_C(1) << 32) /* Added to a call's protection. */

#endif
