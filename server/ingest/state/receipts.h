/* receipts.h: counts a capture's messages, and decides how many of them the agent may forget.
 *
 * A power cut undoes the commits that the disk does not have yet, so a commit is acknowledged once it is synced. That
 * takes a second or two. If the agent would have to keep too much meanwhile, or is waiting, the commit alone must do.
 * Threads: one at a time. */
#ifndef HEAPWIRE_SERVER_INGEST_STATE_RECEIPTS_H
#define HEAPWIRE_SERVER_INGEST_STATE_RECEIPTS_H

#include "heapwire.pb-c.h"
#include "server/store/store.h"

/* The first so many messages. */
struct message_total {
    uint64_t count, size_bytes;
};

struct receipts {
    struct message_total applied, acknowledged;
    uint64_t most_outstanding_bytes;
    bool agent_waits; /* For the acknowledgement of the last message. */

    struct unsynced_commit {
        uint64_t number;
        struct message_total holds;
    } unsynced[8]; /* Oldest first. */
    size_t unsynced_count;
};

/* `count` messages have been applied, and backlog_bytes is as in CaptureBegin. */
struct receipts receipts_make(uint64_t count, uint64_t backlog_bytes);

void receipts_note_message(struct receipts *r, const Heapwire__AgentMessage *message);

/* Whether to commit without waiting for the usual time. Never while no message has been noted. */
static inline bool receipts_are_due(const struct receipts *r)
{
    return r->agent_waits || r->applied.size_bytes - r->acknowledged.size_bytes >= r->most_outstanding_bytes;
}

/* All that was applied has been committed. */
void receipts_note_commit(struct receipts *r, struct commit_counts commits);

#endif
