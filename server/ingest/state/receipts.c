#include "server/ingest/state/receipts.h"

#include "proto/base/numbers.h"

enum { PARTS_OF_BACKLOG = 8, LEAST_OUTSTANDING_BYTES = 4 << 10, MOST_OUTSTANDING_BYTES = 4 << 20 };

struct receipts receipts_make(uint64_t count, uint64_t backlog_bytes)
{
    uint64_t part_bytes = backlog_bytes ? backlog_bytes / PARTS_OF_BACKLOG : MOST_OUTSTANDING_BYTES;
    part_bytes = min_u64(max_u64(part_bytes, LEAST_OUTSTANDING_BYTES), MOST_OUTSTANDING_BYTES);
    return (struct receipts){.applied.count = count, .most_outstanding_bytes = part_bytes};
}

void receipts_note_message(struct receipts *r, const Heapwire__AgentMessage *message)
{
    if (message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_HEARTBEAT) return;
    r->applied.count++;
    r->applied.size_bytes += heapwire__agent_message__get_packed_size(message);
    r->agent_waits |= message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_GOODBYE ||
                      message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_END;
}

void receipts_note_commit(struct receipts *r, struct commit_counts commits)
{
    if (receipts_are_due(r)) {
        r->acknowledged = r->applied;
        r->unsynced_count = 0;
        r->agent_waits = false;
    }
    while (r->unsynced_count && r->unsynced->number <= commits.synced) {
        r->acknowledged = r->unsynced->holds;
        memmove(r->unsynced, r->unsynced + 1, --r->unsynced_count * sizeof *r->unsynced);
    }
    struct message_total known = r->unsynced_count ? r->unsynced[r->unsynced_count - 1].holds : r->acknowledged;
    if (known.count == r->applied.count) return;
    if (r->unsynced_count == COUNT_OF(r->unsynced)) r->unsynced_count--;
    r->unsynced[r->unsynced_count++] = (struct unsynced_commit){commits.made, r->applied};
}
