/* tls_stream.h: a blocking connection to the collector, which is encrypted once tls_stream_encrypt() has been called.
 * It is for the command and the launchers, and gives the library their heap. Threads: one at a time per stream. */
#ifndef HEAPWIRE_PROTO_TLS_BLOCKING_TLS_STREAM_H
#define HEAPWIRE_PROTO_TLS_BLOCKING_TLS_STREAM_H

#include "proto/base/error.h"
#include "proto/tls/tls_client.h"

/* The caller sets the first three, zeroes the rest, and does not move it. */
struct tls_stream {
    /* The first moves all the bytes. The second reads at least one, and adds how many to *count. */
    int (*write)(void *socket, const void *bytes, size_t size_bytes, struct heapwire_error *err);
    int (*read_some)(void *socket, void *bytes, size_t room_bytes, size_t *count, struct heapwire_error *err);
    void *socket;

    struct tls_client *tls;
    struct heapwire_error *err; /* Of the call that is under way. */
    int socket_rc;
};

/* Does the handshake. An error holds only the cause, and is HEAPWIRE_EUNAUTHORIZED if trying again will not help. */
int tls_stream_encrypt(struct tls_stream *s, struct token token, const char *identity, uint8_t seed[TLS_SEED_BYTES],
                       struct heapwire_error *err);

/* Both move all the bytes or fail. */
int tls_stream_write(struct tls_stream *s, const void *bytes, size_t size_bytes, struct heapwire_error *err);
int tls_stream_read(struct tls_stream *s, void *bytes, size_t size_bytes, struct heapwire_error *err);

void tls_stream_release(struct tls_stream *s); /* Leaves the socket open. */

#endif
