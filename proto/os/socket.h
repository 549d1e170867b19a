/* socket.h: what libuv lacks for the TCP sockets of the collector and the viewer.
 * Threads: any. Nothing here waits, so the loop may call it. */
#ifndef HEAPWIRE_PROTO_OS_SOCKET_H
#define HEAPWIRE_PROTO_OS_SOCKET_H

#include <stdbool.h>
#include <uv.h>

#include "proto/base/error.h"

/* A listening socket that belongs to no loop, does not block and is not inherited. *address gets the port that was
 * chosen. An error holds only the cause. */
int socket_listen(struct sockaddr *address, size_t address_bytes, uv_os_sock_t *out, struct heapwire_error *err);

/* Fails with HEAPWIRE_EUNAUTHORIZED unless the other end is on this machine, is open, and is certain to be of this
 * process's account or of root. Root could take on that account anyway, and some tunnels run as root. */
int socket_check_owner(uv_os_sock_t connection, struct heapwire_error *err);

/* Whether the other end has stopped sending, even if some of what it sent is unread. */
bool socket_is_closed(uv_os_sock_t connection);

/* Has the OS probe the peer's host, and break the connection once that has not answered for limit_ms. A host answers
 * for a process that is stopped. Not for a peer that may leave much unread, which counts as not answering.
 * Returns false where the OS cannot do this. */
bool socket_watch_host(uv_os_sock_t connection, unsigned limit_ms);

#endif
