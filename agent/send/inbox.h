/* inbox.h: reads from the connection, and gives what has come as whole messages. For the sender's thread. */
#ifndef HEAPWIRE_AGENT_SEND_INBOX_H
#define HEAPWIRE_AGENT_SEND_INBOX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "heapwire.pb-c.h"

void inbox_clear(void); /* For a new connection. */

/* Returns the bytes that came, or -1 if the connection is broken. */
ptrdiff_t inbox_fill(unsigned timeout_ms);
bool inbox_has_message(void);

/* Takes the first message, which lasts until the next is taken. Gives NULL if none is whole. Returns false if what
 * came makes no sense. */
bool inbox_take(const ProtobufCMessageDescriptor *type, const void **out);
void inbox_keep_taken(void); /* That message lasts until another one is kept. */

/* The same for the answer to a ResumeCapture, which passes the commands that came before it. */
bool inbox_take_resumed(const Heapwire__CaptureResumed **out);

/* Takes every AgentCommand.committed from among the commands, so that one which is not yet obeyed holds none up.
 * Returns whether there was any. A session's id among the commands sets *has_session, and *message_count is the highest
 * of those that came while that was set, or 0. */
bool inbox_take_commits(bool *has_session, uint64_t *message_count);

#endif
