/* message_reader.h: splits a byte stream into messages, each read straight into a buffer of its own. */
#ifndef HEAPWIRE_PROTO_WIRE_MESSAGE_READER_H
#define HEAPWIRE_PROTO_WIRE_MESSAGE_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/base/error.h"
#include "proto/wire/wire.h"

/* The bytes of one message, not yet unpacked. */
struct raw_message {
    struct raw_message *next; /* For its owner's queue. */
    size_t size_bytes;
    uint8_t bytes[];
};

/* Starts zeroed. Its owner frees `message` in the end. */
struct message_reader {
    uint8_t header[WIRE_HEADER_BYTES];
    struct raw_message *message; /* NULL while the header is being read. */
    size_t filled_bytes;         /* Of the one or the other. */
};

/* Where the next bytes belong. There is room for at least one. */
uint8_t *message_reader_room(struct message_reader *r, size_t *room_bytes);

/* Takes note of bytes that were read there. *out is a whole message, which the caller frees, or NULL. */
int message_reader_advance(struct message_reader *r, size_t read_bytes, size_t max_message_bytes,
                           struct raw_message **out, struct heapwire_error *err);

bool message_reader_is_midway(const struct message_reader *r);

#endif
