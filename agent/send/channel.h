/* channel.h: the stream of bytes to the collector, over the port's connected socket. It is encrypted if the
 * settings have a token that is not private. For the sender's thread. */
#ifndef HEAPWIRE_AGENT_SEND_CHANNEL_H
#define HEAPWIRE_AGENT_SEND_CHANNEL_H

#include <stddef.h>

#include "agent/base/settings.h"

enum channel_state {
    CHANNEL_OPEN,
    CHANNEL_PENDING,
    CHANNEL_BROKEN,  /* The socket is. */
    CHANNEL_FAILED,  /* A later connection may do better. */
    CHANNEL_REFUSED, /* None will. */
};

/* Call the first once the socket is connected, and then the second while it gives CHANNEL_PENDING. On a failure, *why
 * lasts until the next call here. */
void channel_begin(const struct settings *settings);
enum channel_state channel_negotiate(unsigned timeout_ms, const char **why);

/* As platform_send() and platform_receive(). A send that took none of the bytes, or only some, must be followed by one
 * that starts with the rest, unless the connection is closed first. */
ptrdiff_t channel_send(const void *bytes, size_t size_bytes, unsigned timeout_ms);
ptrdiff_t channel_receive(void *bytes, size_t size_bytes, unsigned timeout_ms);

const char *channel_hello_token(void); /* What to put into Hello.token. */

#endif
