/* tls_server.h: the collector's end of an encrypted link. It turns bytes into bytes, and knows no socket.
 *
 * It is OpenSSL, which decrypts about ten times as fast as the mbedTLS of the other end. The loop does that for every
 * title. Threads: the loop's. */
#ifndef HEAPWIRE_SERVER_NET_TLS_SERVER_H
#define HEAPWIRE_SERVER_NET_TLS_SERVER_H

#include <stddef.h>
#include <stdint.h>

#include "proto/base/error.h"
#include "proto/wire/token.h"

/* What a collector's links share. It borrows the tokens, of which the first may be NULL. The rest starts zeroed, and is
 * made for the first peer that encrypts, since most collectors never have one. */
struct tls_keys {
    const char *token, *forwarding_token;
    struct ssl_ctx_st *library;
};
void tls_keys_release(struct tls_keys *keys); /* After the last link is closed. */

struct tls_server;

int tls_server_open(struct tls_keys *keys, struct tls_server **out, struct heapwire_error *err);
void tls_server_close(struct tls_server *t); /* Accepts NULL. */

/* Takes what came from the peer, and goes on with the handshake. Follow it with reads until one gives nothing. */
int tls_server_put(struct tls_server *t, const void *bytes, size_t size_bytes, struct heapwire_error *err);

/* *count is 0 if more must come first. Returns TLS_SERVER_CLOSED once the peer has said that no more will. */
enum { TLS_SERVER_CLOSED = 1 };
int tls_server_read(struct tls_server *t, void *bytes, size_t room_bytes, size_t *count, struct heapwire_error *err);

/* Gives all that is to go to the peer, for the caller to free: what TLS itself has to say, and then the bytes, of which
 * there may be none. Those are left out unless the peer has proved that it has the key. */
int tls_server_write(struct tls_server *t, const void *bytes, size_t size_bytes, uint8_t **out, size_t *out_bytes,
                     struct heapwire_error *err);
bool tls_server_has_output(const struct tls_server *t); /* Of its own. */
void tls_server_say_goodbye(struct tls_server *t);

bool tls_server_is_midway(const struct tls_server *t);     /* It holds a part of a record. */
bool tls_server_is_forwarding(const struct tls_server *t); /* The key is that of the forwarding token. */

#endif
