#include "agent/send/byte_queue.h"

#include <string.h>

#include "agent/base/clock.h"
#include "agent/base/emergency.h"

#define TRIM_NS (2 * NS_PER_S)
enum { BLOCK_BYTES = 256 << 10 };

/* None is ever unmapped, because the ports do not use an address twice, and days of outages would run out of them. */
struct queue_block {
    uint8_t bytes[BLOCK_BYTES];
    struct queue_block *next;
};

static struct {
    struct queue_block *warm, *cold;
    size_t warm_count, unused_count; /* The second is the lowest that the first has been since the last trim. */
    size_t mapped_bytes, ceiling_bytes;
    uint64_t trimmed_os_ns;
} pool;

static struct queue_block *pop(struct queue_block **list)
{
    struct queue_block *block = *list;
    *list = block->next;
    block->next = NULL;
    return block;
}

static void push(struct queue_block **list, struct queue_block *block)
{
    block->next = *list;
    *list = block;
}

static struct queue_block *take_block(void)
{
    if (pool.warm) {
        if (--pool.warm_count < pool.unused_count) pool.unused_count = pool.warm_count;
        return pop(&pool.warm);
    }
    if (pool.cold && (emergency_holds(pool.cold) || platform_recommit(pool.cold->bytes, BLOCK_BYTES)))
        return pop(&pool.cold);
    struct queue_block *block = platform_map(sizeof *block);
    if (block) pool.mapped_bytes += BLOCK_BYTES;
    if ((!block || emergency_holds(block)) && !pool.ceiling_bytes) pool.ceiling_bytes = pool.mapped_bytes;
    return block;
}

void byte_queue_trim(void)
{
    if (!pool.warm || platform_now_ns() - pool.trimmed_os_ns < TRIM_NS) return;
    struct queue_block **unused = &pool.warm;
    pool.warm_count -= pool.unused_count;
    for (size_t i = 0; i < pool.warm_count; i++) unused = &(*unused)->next;
    while (*unused) {
        push(&pool.cold, pop(unused));
        if (!emergency_holds(pool.cold)) platform_decommit(pool.cold->bytes, BLOCK_BYTES);
    }
    pool.unused_count = pool.warm_count;
    pool.trimmed_os_ns = platform_now_ns();
}

void byte_queue_forget(void)
{
    memset(&pool, 0, sizeof pool);
}

size_t byte_queue_ceiling_bytes(void)
{
    return pool.ceiling_bytes;
}

/* A place is never at the end of a block, so there is always one more than the bytes fill. */
bool byte_queue_reserve(struct byte_queue *queue, size_t size_bytes)
{
    if (!queue->tail.block && !(queue->head.block = queue->tail.block = take_block())) return false;
    struct queue_block *block = queue->tail.block;
    for (size_t end = queue->tail.offset + size_bytes; end >= BLOCK_BYTES; end -= BLOCK_BYTES, block = block->next)
        if (!block->next && !(block->next = take_block())) return false;
    return true;
}

ProtobufCBinaryData byte_queue_span(struct queue_place place, size_t size_bytes)
{
    size_t rest_bytes = BLOCK_BYTES - place.offset;
    return (ProtobufCBinaryData){size_bytes < rest_bytes ? size_bytes : rest_bytes, place.block->bytes + place.offset};
}

static ProtobufCBinaryData pass_span(struct queue_place *place, size_t size_bytes)
{
    ProtobufCBinaryData span = byte_queue_span(*place, size_bytes);
    place->offset += span.len;
    if (place->offset == BLOCK_BYTES) *place = (struct queue_place){place->block->next, 0};
    return span;
}

void byte_queue_put(struct byte_queue *queue, const void *bytes, size_t size_bytes)
{
    queue->size_bytes += size_bytes;
    for (size_t done = 0; done < size_bytes;) {
        ProtobufCBinaryData span = pass_span(&queue->tail, size_bytes - done);
        memcpy(span.data, (const uint8_t *)bytes + done, span.len);
        done += span.len;
    }
}

struct writer {
    ProtobufCBuffer base;
    struct byte_queue *queue;
};

static void write_piece(ProtobufCBuffer *writer, size_t size_bytes, const uint8_t *bytes)
{
    byte_queue_put(((struct writer *)writer)->queue, bytes, size_bytes);
}

void byte_queue_put_message(struct byte_queue *queue, const ProtobufCMessage *message)
{
    struct writer writer = {{write_piece}, queue};
    protobuf_c_message_pack_to_buffer(message, &writer.base);
}

void byte_queue_read(struct queue_place *place, void *out, size_t size_bytes)
{
    for (size_t done = 0; done < size_bytes;) {
        ProtobufCBinaryData span = pass_span(place, size_bytes - done);
        if (out) memcpy((uint8_t *)out + done, span.data, span.len);
        done += span.len;
    }
}

void byte_queue_drop(struct byte_queue *queue, size_t size_bytes)
{
    struct queue_block *first = queue->head.block;
    byte_queue_read(&queue->head, NULL, size_bytes);
    for (; first != queue->head.block; pool.warm_count++) push(&pool.warm, pop(&first));
    queue->size_bytes -= size_bytes;
    if (!queue->size_bytes) queue->head.offset = queue->tail.offset = 0;
}
