/* byte_queue.h: bytes that leave in the order in which they came, kept in blocks that all such queues share.
 * A block that was freed is used again while it is warm, and its memory goes back to the OS if it is not.
 * For the sender's thread. */
#ifndef HEAPWIRE_AGENT_SEND_BYTE_QUEUE_H
#define HEAPWIRE_AGENT_SEND_BYTE_QUEUE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "heapwire.pb-c.h"

struct queue_place {
    struct queue_block *block;
    size_t offset;
};

/* Starts as zeros. */
struct byte_queue {
    struct queue_place head, tail;
    size_t size_bytes;
};

/* Makes room for so many more, which the next two take. False if memory ran out. */
bool byte_queue_reserve(struct byte_queue *queue, size_t size_bytes);
void byte_queue_put(struct byte_queue *queue, const void *bytes, size_t size_bytes);
void byte_queue_put_message(struct byte_queue *queue, const ProtobufCMessage *message);

/* Frees the first so many. If none is left, no place in the queue holds any longer but its head. */
void byte_queue_drop(struct byte_queue *queue, size_t size_bytes);

/* As many of the next `size_bytes` as lie together. */
ProtobufCBinaryData byte_queue_span(struct queue_place place, size_t size_bytes);
void byte_queue_read(struct queue_place *place, void *out /* Or NULL. */, size_t size_bytes); /* Moves past them. */

void byte_queue_trim(void);   /* Call it often. It gives back the blocks that have been spare for a while. */
void byte_queue_forget(void); /* For a forked child, which has found the spare blocks in any state. */

/* What all blocks came to when the OS first refused one, or 0. */
size_t byte_queue_ceiling_bytes(void);

#endif
