/* backlog.h: the messages of a capture, packed as the wire has them, from when they are made until they are released.
 *
 * A count of messages is from the capture's start. It includes the CaptureBegin, which the backlog does not hold, and
 * no Heartbeat, which it holds in its place. For the sender's thread. */
#ifndef HEAPWIRE_AGENT_SEND_BACKLOG_H
#define HEAPWIRE_AGENT_SEND_BACKLOG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "heapwire.pb-c.h"

/* All that lies before some point in the capture. */
struct backlog_tally {
    uint64_t message_count, event_count, wire_bytes;
};

struct backlog_tallies {
    struct backlog_tally released, sent, added;
};
const struct backlog_tallies *backlog_tallies(void);
uint64_t backlog_unsent_bytes(void); /* As the wire will have them. */
size_t backlog_memory_bytes(void);

void backlog_clear(void);  /* For a new capture. */
void backlog_forget(void); /* The same for a forked child, which has found it in any state. */

/* False if memory ran out. The backlog must then be cleared. */
bool backlog_add(const Heapwire__AgentMessage *message, bool should_compress);

/* The next bytes to send, or none. Once there have been some, the rest of a message or of several must follow, for as
 * long as the backlog is inside one. A NULL in place of bytes that are there means that memory ran out. */
ProtobufCBinaryData backlog_peek(void);
void backlog_advance(size_t size_bytes);
bool backlog_is_inside_message(void);

/* Lets go of what has been sent of the first so many messages. */
void backlog_release(uint64_t message_count);

/* For a new connection: sending goes on after that many. False if the backlog cannot go on from there. */
bool backlog_seek(uint64_t message_count);

void backlog_trim(void); /* Call it often. It gives memory back to the OS. */

#endif
