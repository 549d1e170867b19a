/* message_reader.h: cuts a byte stream into messages, each read straight into a buffer of its own. */
#ifndef HEAPWIRE_PROTO_WIRE_MESSAGE_READER_H
#define HEAPWIRE_PROTO_WIRE_MESSAGE_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <uv.h>

#include "proto/base/error.h"
#include "proto/wire/wire.h"

struct frame {
    struct frame *next; /* For its owner's queue. */
    size_t size_bytes;
    uint8_t bytes[];
};

/* Starts zeroed. Its owner frees `frame` in the end. */
struct framer {
    uint8_t header[WIRE_HEADER_BYTES];
    struct frame *frame; /* NULL while the header is being read. */
    size_t filled_bytes; /* Of the one or the other. */
};

/* Where the next bytes belong. Never empty. */
uv_buf_t framer_room(struct framer *f);

/* Takes note of bytes that were read there. *out is a whole message, which the caller frees, or NULL. */
int framer_advance(struct framer *f, size_t read_bytes, size_t max_frame_bytes, struct frame **out,
                   struct heapwire_error *err);

bool framer_is_midway(const struct framer *f);

#endif
