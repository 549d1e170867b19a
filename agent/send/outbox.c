#include "agent/send/outbox.h"

#include "agent/file/file_link.h"
#include "agent/send/backlog.h"
#include "agent/send/byte_queue.h"
#include "agent/send/channel.h"
#include "proto/wire/wire.h"

static struct byte_queue queue;
static bool has_begun_backlog; /* On this connection, so that a message of it may be half sent. */

bool outbox_add(const ProtobufCMessage *message)
{
    uint8_t header[WIRE_HEADER_BYTES];
    size_t size_bytes = protobuf_c_message_get_packed_size(message);
    if (!byte_queue_reserve(&queue, sizeof header + size_bytes)) return false;
    wire_put_length(header, (uint32_t)size_bytes);
    byte_queue_put(&queue, header, sizeof header);
    byte_queue_put_message(&queue, message);
    return true;
}

bool outbox_is_empty(void)
{
    return !queue.size_bytes;
}

void outbox_clear(void)
{
    byte_queue_drop(&queue, queue.size_bytes);
    has_begun_backlog = false;
}

void outbox_forget(void)
{
    queue = (struct byte_queue){0};
}

static ptrdiff_t send_bytes(ProtobufCBinaryData bytes, unsigned timeout_ms)
{
    return file_link_is_open() ? file_link_send(bytes.data, bytes.len)
                               : channel_send(bytes.data, bytes.len, timeout_ms);
}

ptrdiff_t outbox_send(bool with_backlog, unsigned timeout_ms)
{
    for (ptrdiff_t total = 0;;) {
        bool is_backlogs_turn = !queue.size_bytes || (has_begun_backlog && backlog_is_inside_message());
        if (is_backlogs_turn && !with_backlog) return total;
        has_begun_backlog |= is_backlogs_turn;
        ProtobufCBinaryData next = is_backlogs_turn ? backlog_peek() : byte_queue_span(queue.head, queue.size_bytes);
        if (!next.len) return total;
        ptrdiff_t count = next.data ? send_bytes(next, total ? 0 : timeout_ms) : -1;
        if (count <= 0) return count < 0 ? count : total;
        if (is_backlogs_turn)
            backlog_advance((size_t)count);
        else
            byte_queue_drop(&queue, (size_t)count);
        total += count;
    }
}
