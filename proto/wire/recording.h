/* recording.h: the layout of the file that an agent records to, which docs/offline.md describes. The agent, the
 * launchers and `import` share it. Uses no allocator. Little-endian machines only. */
#ifndef HEAPWIRE_PROTO_WIRE_RECORDING_H
#define HEAPWIRE_PROTO_WIRE_RECORDING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "proto/wire/wire.h"

/* It begins one of zstd's skippable frames, so that `zstd -d` reads a recording too. */
#define RECORDING_MAGIC "\x50\x2a\x4d\x18\x78\0\0\0heapwire"

enum {
    RECORDING_VERSION = 1,
    RECORDING_MAGIC_BYTES = sizeof RECORDING_MAGIC - 1,
    RECORDING_PATH_BYTES = 4096,
    RECORDING_FULL_CHUNK_BYTES = 1 << 20, /* A chunk ends with the message that takes it past this. */
    RECORDING_MAX_CHUNK_BYTES = 2 * RECORDING_FULL_CHUNK_BYTES + WIRE_MAX_MESSAGE_BYTES,
};

enum recording_state {
    RECORDING_OPEN,
    RECORDING_ENDED,   /* Its last message is a Goodbye, */
    RECORDING_IN_EXEC, /* after which the process's next program may add to it. */
    RECORDING_FAILED,  /* The agent could write no more. */
};

enum recording_exit { RECORDING_EXIT_UNKNOWN, RECORDING_EXIT_CODE, RECORDING_EXIT_SIGNAL };

/* It is rewritten in place, which takes no room on a disk that is full. */
struct recording_header {
    char magic[RECORDING_MAGIC_BYTES];
    uint32_t version, state;
    uint64_t size_bytes; /* Where the last whole chunk ended when this was written. */
    uint32_t process_id;
    uint32_t exit, exit_value; /* A launcher's word on how the process ended. */
    char problem[80];          /* Why it has failed. */
    uint32_t checksum;
};
_Static_assert(sizeof(struct recording_header) == 128, "the magic has the header's size in it");

/* Begins the contents of each chunk. Whole messages follow, each behind its length. */
struct recording_prefix {
    uint64_t offset;          /* Of the chunk in the file, which shows one that is missing or out of place. */
    uint64_t started_unix_ns; /* Not 0 where a program's messages begin. The first of them is a Hello. */
};

/* FNV-1a. */
static inline uint32_t recording_checksum(const struct recording_header *header)
{
    uint32_t sum = 2166136261U;
    for (size_t i = 0; i < offsetof(struct recording_header, checksum); i++)
        sum = (sum ^ ((const uint8_t *)header)[i]) * 16777619U;
    return sum;
}

static inline bool recording_has_magic(const void *start)
{
    return memcmp(start, RECORDING_MAGIC, RECORDING_MAGIC_BYTES) == 0;
}

static inline bool recording_header_is_sound(const struct recording_header *header)
{
    return recording_has_magic(header->magic) && header->version == RECORDING_VERSION &&
           header->checksum == recording_checksum(header) && header->state <= RECORDING_FAILED &&
           header->size_bytes >= sizeof *header && !header->problem[sizeof header->problem - 1];
}

#endif
