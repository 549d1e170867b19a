/* endpoint.h: the addresses of the collector's sockets. */
#ifndef HEAPWIRE_SERVER_NET_ENDPOINT_H
#define HEAPWIRE_SERVER_NET_ENDPOINT_H

#include <stdbool.h>
#include <uv.h>

#include "proto/wire/address.h"

/* Looks HOST:PORT up, which may wait on the network, and prefers IPv4. */
int endpoint_resolve(uv_loop_t *loop, const char *text, struct sockaddr_storage *out, struct heapwire_error *err);

bool endpoint_is_loopback(const struct sockaddr_storage *address);

void endpoint_name_peer(const uv_tcp_t *socket, char text[ADDRESS_TEXT_BYTES]);

/* As peer_check_owner(). */
int endpoint_check_owner(const uv_tcp_t *socket, struct heapwire_error *err);

/* Names what a socket is bound to, and where this machine's processes can reach it, which differs for a wildcard. */
void endpoint_name_listener(const uv_tcp_t *socket, char bound[ADDRESS_TEXT_BYTES], char reachable[ADDRESS_TEXT_BYTES]);

/* Has the OS probe the peer's host, and break the connection once that has not answered for limit_ms. A host answers
 * for a process that is stopped. Not for a peer that may leave much unread, which counts as not answering.
 * Returns false where the OS cannot do this. */
bool endpoint_watch_host(uv_tcp_t *socket, unsigned limit_ms);

#endif
