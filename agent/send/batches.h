/* batches.h: compresses runs of the backlog's messages, and gives them back. For the sender's thread. */
#ifndef HEAPWIRE_AGENT_SEND_BATCHES_H
#define HEAPWIRE_AGENT_SEND_BATCHES_H

#include "agent/send/byte_queue.h"

enum { BATCH_MAX_BYTES = 512 << 10 };

/* Where a batch is gathered, or NULL if there is no memory to spare. The others need it to have succeeded. */
uint8_t *batches_room(void);

/* Compresses what has been gathered, or gives nothing. The result lasts until the next call here. */
ProtobufCBinaryData batches_compress(size_t size_bytes);

/* Gives a batch back, or NULL. It lasts until the next call of this function or of the next. */
uint8_t *batches_expand(struct queue_place place, size_t compressed_bytes);

void batches_rest(void); /* Gives the memory back to the OS until it is next needed. */

#endif
