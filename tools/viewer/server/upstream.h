/* upstream.h: the collector that the viewer shows, and what the page may ask of it. */
#ifndef HEAPWIRE_TOOLS_VIEWER_SERVER_UPSTREAM_H
#define HEAPWIRE_TOOLS_VIEWER_SERVER_UPSTREAM_H

#include <uv.h>

#include "proto/client/client.h"

struct upstream {
    const char *collector, *token; /* HOST:PORT, and its token or NULL. */
    const char *first_session;     /* What the page opens with: an id, a file's path, or empty. */
};

/* Fails unless the viewer offers the query, and the session is an id or the first one. */
int upstream_check(const struct upstream *u, const Heapwire__Request *request, struct heapwire_error *err);

/* The client gives up when the browser closes its socket, which ends the query in the collector too. It borrows
 * *browser_socket. */
int upstream_connect(const struct upstream *u, uv_os_sock_t *browser_socket, struct client **out,
                     struct heapwire_error *err);

#endif
