/* tls_client.h: the connecting end of the encrypted link, for the agent, the launchers and the command.
 *
 * It is mbedTLS, which reaches the outside only through the caller's transport and the two functions at the end. So it
 * takes no lock, opens no file and makes no system call. Threads: one at a time per client. */
#ifndef HEAPWIRE_PROTO_TLS_TLS_CLIENT_H
#define HEAPWIRE_PROTO_TLS_TLS_CLIENT_H

#include <stddef.h>
#include <stdint.h>

#include "proto/wire/token.h"

enum { TLS_SEED_BYTES = 48 };

/* Each returns how many bytes it moved, which may be 0, or -1 if the connection is broken. They may wait. */
struct tls_transport {
    ptrdiff_t (*send)(void *context, const void *bytes, size_t size_bytes);
    ptrdiff_t (*receive)(void *context, void *bytes, size_t room_bytes);
    void *context;
};

enum tls_state {
    TLS_OPEN,
    TLS_PENDING,
    TLS_BROKEN,  /* The transport is. */
    TLS_FAILED,  /* The answer was not as it should be. A later connection may do better. */
    TLS_REFUSED, /* None will. */
};

struct tls_client;

/* The seed must be secret and random. It is replaced with another that is as good, for a caller whose source of random
 * bytes may fail next time. Nothing is borrowed but the transport's context. NULL if memory ran out. */
struct tls_client *tls_client_new(struct token token, const char *identity, uint8_t seed[TLS_SEED_BYTES],
                                  struct tls_transport transport);
void tls_client_free(struct tls_client *t); /* Accepts NULL. */

/* Each of these three uses the transport at most once, and so waits no longer than that does. */

/* Call it while it gives TLS_PENDING. On a failure, *why is a constant text, in which "it" is the collector. */
enum tls_state tls_client_negotiate(struct tls_client *t, const char **why);

/* As the transport's. The last byte counts as sent only once the transport has all of them. A send that took none of
 * the bytes, or only some, must be followed by one that starts with the rest. */
ptrdiff_t tls_client_send(struct tls_client *t, const void *bytes, size_t size_bytes);
ptrdiff_t tls_client_receive(struct tls_client *t, void *bytes, size_t room_bytes);

/* The program defines these, as calloc() and free(). All memory comes from them, and a client needs about 130 KiB. */
void *tls_calloc(size_t count, size_t size_bytes);
void tls_free(void *block);

#endif
