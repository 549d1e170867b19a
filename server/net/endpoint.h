/* endpoint.h: the addresses of the collector's sockets. */
#ifndef HEAPWIRE_SERVER_NET_ENDPOINT_H
#define HEAPWIRE_SERVER_NET_ENDPOINT_H

#include <stdbool.h>
#include <uv.h>

#include "proto/wire/address.h"

/* Looks HOST:PORT up, which may wait on the network, and prefers IPv4. */
int endpoint_resolve(uv_loop_t *loop, const char *text, struct sockaddr_storage *out, struct heapwire_error *err);

bool endpoint_is_loopback(const struct sockaddr_storage *address);
bool endpoint_peer_is_loopback(const uv_tcp_t *socket);

void endpoint_name_peer(const uv_tcp_t *socket, char text[ADDRESS_TEXT_BYTES]);

/* For the calls in proto/os/socket.h, which fail on that of a closed one. */
uv_os_sock_t endpoint_socket(const uv_tcp_t *socket);

/* Names what a socket is bound to, and where this machine's processes can reach it, which differs for a wildcard. */
void endpoint_name_listener(const uv_tcp_t *socket, char bound[ADDRESS_TEXT_BYTES], char reachable[ADDRESS_TEXT_BYTES]);

#endif
