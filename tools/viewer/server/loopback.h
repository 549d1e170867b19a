/* loopback.h: keeps the viewer to this machine, and to its own page. */
#ifndef HEAPWIRE_TOOLS_VIEWER_SERVER_LOOPBACK_H
#define HEAPWIRE_TOOLS_VIEWER_SERVER_LOOPBACK_H

#include <stdbool.h>
#include <uv.h>

#include "proto/wire/address.h"

/* Listens at the address, and sets its port if that was 0. The caller owns the socket *listener. */
int loopback_listen(struct address *address, uv_os_sock_t *listener, struct heapwire_error *err);

/* Takes a request's Host and Origin headers, each NULL if absent. The Host must name this machine in a way that no DNS
 * server has a say in, and an Origin must be that same host and port. Any port will do, for the sake of tunnels. */
bool loopback_admits(const char *host, const char *origin);

#endif
