/* outbox.h: writes to the connection. It has the messages that belong to this connection alone, which go ahead of the
 * backlog's. For the sender's thread. */
#ifndef HEAPWIRE_AGENT_SEND_OUTBOX_H
#define HEAPWIRE_AGENT_SEND_OUTBOX_H

#include <stdbool.h>
#include <stddef.h>

#include "heapwire.pb-c.h"

bool outbox_add(const ProtobufCMessage *message); /* False if memory ran out. */
bool outbox_is_empty(void);
void outbox_clear(void);  /* For a new connection. */
void outbox_forget(void); /* For a forked child. */

/* Writes all that the connection takes, and waits only if it takes nothing. Returns the bytes, or -1 if it is broken.
 */
ptrdiff_t outbox_send(bool with_backlog, unsigned timeout_ms);

#endif
