/* stream.h: the client's blocking TCP connection, and all that it needs from the OS. It raises no SIGPIPE, and child
 * processes do not inherit it. An error holds only the cause, such as "Connection refused". */
#ifndef HEAPWIRE_PROTO_CLIENT_STREAM_H
#define HEAPWIRE_PROTO_CLIENT_STREAM_H

#include <stddef.h>
#include <stdint.h>

#include "proto/base/error.h"
#include "proto/wire/address.h"

struct stream {
    int socket;                                                /* -1 while closed. */
    uint64_t deadline_ms;                                      /* On the monotonic clock, or 0 for none. */
    int (*on_idle)(void *context, struct heapwire_error *err); /* As in client_options. */
    void *idle_context;
};

/* Waits fail from timeout_ms after now. 0 lifts that. */
void stream_set_timeout(struct stream *s, unsigned timeout_ms);

int stream_connect(struct stream *s, const struct address *address, struct heapwire_error *err);

/* Both move all the bytes or fail. */
int stream_write(struct stream *s, const uint8_t *bytes, size_t size_bytes, struct heapwire_error *err);
int stream_read(struct stream *s, uint8_t *bytes, size_t size_bytes, struct heapwire_error *err);

void stream_close(struct stream *s);

#endif
