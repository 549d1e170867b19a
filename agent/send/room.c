#include "agent/send/room.h"

#include "agent/send/backlog.h"
#include "agent/send/byte_queue.h"

/* A short outage is not worth the time to compress, nor a small backlog the memory. */
enum { COMPRESS_FROM_BYTES = 512 << 10, MIN_COMPRESSED_LIMIT_BYTES = 2 << 20, MIN_STARVED_LIMIT_BYTES = 1 << 20 };

static struct {
    uint64_t limit_bytes, lead_bytes;
    bool is_greedy;
} room;

void room_init(uint64_t limit_bytes, bool is_greedy)
{
    room.limit_bytes = limit_bytes;
    room.is_greedy = is_greedy;
    room.lead_bytes = 0;
}

/* Once the OS has no memory left, growing would use up the emergency pages. */
uint64_t room_limit_bytes(void)
{
    uint64_t ceiling_bytes = byte_queue_ceiling_bytes();
    if (!ceiling_bytes) return room.limit_bytes;
    if (ceiling_bytes < MIN_STARVED_LIMIT_BYTES) ceiling_bytes = MIN_STARVED_LIMIT_BYTES;
    return ceiling_bytes < room.limit_bytes ? ceiling_bytes : room.limit_bytes;
}

bool room_is_full(void)
{
    return backlog_memory_bytes() >= room_limit_bytes() / 8 * 7;
}

bool room_is_used_up(void)
{
    return backlog_memory_bytes() >= room_limit_bytes();
}

bool room_has_recovered(void)
{
    return backlog_memory_bytes() < room_limit_bytes() / 8 * 5;
}

bool room_is_ahead_of_link(void)
{
    return !room.is_greedy && backlog_unsent_bytes() > room_limit_bytes() / 4 + room.lead_bytes;
}

bool room_has_lead(void)
{
    return room.lead_bytes != 0;
}

void room_note_outage(void)
{
    room.lead_bytes = backlog_unsent_bytes();
}

void room_note_sent(size_t size_bytes)
{
    uint64_t paid_bytes = size_bytes / 8, unsent_bytes = backlog_unsent_bytes();
    room.lead_bytes = room.lead_bytes > paid_bytes ? room.lead_bytes - paid_bytes : 0;
    if (room.lead_bytes > unsent_bytes) room.lead_bytes = unsent_bytes;
}

bool room_wants_compression(bool is_link_down)
{
    if (room_limit_bytes() < MIN_COMPRESSED_LIMIT_BYTES) return false;
    return is_link_down ? backlog_unsent_bytes() > COMPRESS_FROM_BYTES : room.lead_bytes > room_limit_bytes() / 4;
}
