/* opening.h: makes a connection, up to the collector's Welcome, in steps that are as short as the caller likes.
 * For the sender's thread. */
#ifndef HEAPWIRE_AGENT_SEND_OPENING_H
#define HEAPWIRE_AGENT_SEND_OPENING_H

#include "agent/base/settings.h"
#include "heapwire.pb-c.h"

enum opening_result {
    OPENING_PENDING,
    OPENING_DONE,
    OPENING_UNREACHABLE,
    OPENING_BROKEN,  /* Something took the connection, and then closed it. */
    OPENING_REFUSED, /* Another attempt will do no better. */
};

/* Only looking the collector's name up can take long. Without that, the addresses from before are used. */
void opening_begin(const struct settings *settings, bool looks_up_name);

/* Gives up on a step that the collector has left unanswered for `patience_ns`. After a failure, the connection is
 * closed and *why is set. That and *welcome last until the next message is received. */
enum opening_result opening_go_on(unsigned timeout_ms, uint64_t patience_ns, const Heapwire__Welcome **welcome,
                                  const char **why);

void opening_disconnect(void); /* Ends an attempt, or the connection that it made. */

#endif
