#include "agent/send/inbox.h"

#include <string.h>

#include "agent/file/file_link.h"
#include "agent/send/channel.h"
#include "proto/wire/varint.h"
#include "proto/wire/wire.h"

#define FIELD(name) HEAPWIRE__AGENT_COMMAND__COMMAND_##name

enum { INBOX_BYTES = 32 << 10 };

static struct {
    size_t size_bytes, arena_bytes;
    uint8_t bytes[INBOX_BYTES];
    unsigned arena_in_use; /* It holds the last message taken. The other holds the one that was kept. */
    _Alignas(16) uint8_t arenas[2][8 * INBOX_BYTES];
} inbox;

void inbox_clear(void)
{
    inbox.size_bytes = 0;
}

ptrdiff_t inbox_fill(unsigned timeout_ms)
{
    if (inbox.size_bytes == INBOX_BYTES) return 0;
    ptrdiff_t count = (file_link_is_open() ? file_link_receive : channel_receive)(
        inbox.bytes + inbox.size_bytes, INBOX_BYTES - inbox.size_bytes, timeout_ms);
    if (count > 0) inbox.size_bytes += (size_t)count;
    return count;
}

/* With its header, or 0 if it is not whole. */
static size_t message_bytes_at(size_t offset)
{
    size_t rest_bytes = inbox.size_bytes - offset;
    if (rest_bytes < WIRE_HEADER_BYTES) return 0;
    size_t size_bytes = wire_get_length(inbox.bytes + offset);
    return size_bytes <= rest_bytes - WIRE_HEADER_BYTES ? WIRE_HEADER_BYTES + size_bytes : 0;
}

bool inbox_has_message(void)
{
    return message_bytes_at(0) != 0;
}

static void *arena_take(void *unused, size_t size_bytes)
{
    (void)unused;
    if (size_bytes > sizeof *inbox.arenas - inbox.arena_bytes) return NULL;
    void *block = inbox.arenas[inbox.arena_in_use] + inbox.arena_bytes;
    inbox.arena_bytes += (size_bytes + 15) & ~(size_t)15;
    return block;
}

static void arena_ignore(void *unused, void *block)
{
    (void)unused;
    (void)block;
}

static bool take_at(size_t offset, const ProtobufCMessageDescriptor *type, const void **out)
{
    uint8_t *begin = inbox.bytes + offset;
    size_t size_bytes = message_bytes_at(offset);
    *out = NULL;
    if (!size_bytes)
        return inbox.size_bytes - offset < WIRE_HEADER_BYTES ||
               wire_get_length(begin) <= INBOX_BYTES - offset - WIRE_HEADER_BYTES;
    ProtobufCAllocator allocator = {arena_take, arena_ignore, NULL};
    inbox.arena_bytes = 0;
    *out = protobuf_c_message_unpack(type, &allocator, size_bytes - WIRE_HEADER_BYTES, begin + WIRE_HEADER_BYTES);
    inbox.size_bytes = *out ? inbox.size_bytes - size_bytes : 0;
    if (*out) memmove(begin, begin + size_bytes, inbox.size_bytes - offset);
    return *out != NULL;
}

bool inbox_take(const ProtobufCMessageDescriptor *type, const void **out)
{
    return take_at(0, type, out);
}

bool inbox_take_resumed(const Heapwire__CaptureResumed **out)
{
    const uint8_t tag = FIELD(RESUMED) << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    size_t offset = 0;
    for (size_t size_bytes; (size_bytes = message_bytes_at(offset)); offset += size_bytes)
        if (size_bytes > WIRE_HEADER_BYTES && inbox.bytes[offset + WIRE_HEADER_BYTES] == tag) break;
    const void *message;
    bool is_sound = take_at(offset, &heapwire__agent_command__descriptor, &message);
    const Heapwire__AgentCommand *command = message;
    *out = command && command->command_case == FIELD(RESUMED) ? command->resumed : NULL;
    return is_sound;
}

void inbox_keep_taken(void)
{
    inbox.arena_in_use = !inbox.arena_in_use;
}

/* Such a command is its field's tag and one varint. Unpacking it would spoil the command that is being obeyed. */
static bool read_number(const uint8_t *command, size_t size_bytes, unsigned field, uint64_t *out)
{
    if (size_bytes < 2 || size_bytes > 1 + VARINT_MAX_BYTES || *command != field << 3) return false;
    uint8_t padded[VARINT_MAX_BYTES] = {0};
    const uint8_t *end = memcpy(padded, command + 1, size_bytes - 1);
    *out = varint_get(&end);
    return end == padded + size_bytes - 1;
}

bool inbox_take_commits(bool *has_session, uint64_t *message_count)
{
    size_t kept_bytes = 0, offset = 0;
    *message_count = 0;
    for (size_t size_bytes; (size_bytes = message_bytes_at(offset)); offset += size_bytes) {
        uint64_t count;
        const uint8_t *command = inbox.bytes + offset + WIRE_HEADER_BYTES;
        if (read_number(command, size_bytes - WIRE_HEADER_BYTES, FIELD(COMMITTED), &count)) {
            if (*has_session && count > *message_count) *message_count = count;
        } else {
            *has_session |= read_number(command, size_bytes - WIRE_HEADER_BYTES, FIELD(SESSION_ID), &count);
            memmove(inbox.bytes + kept_bytes, inbox.bytes + offset, size_bytes);
            kept_bytes += size_bytes;
        }
    }
    if (kept_bytes == offset) return false;
    memmove(inbox.bytes + kept_bytes, inbox.bytes + offset, inbox.size_bytes - offset);
    inbox.size_bytes -= offset - kept_bytes;
    return true;
}
