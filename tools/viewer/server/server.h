/* server.h: serves the viewer's page over HTTP on loopback to this account, and answers it from a collector.
 * Threads: each of the browser's connections has its own. They inherit the caller's signal mask. */
#ifndef HEAPWIRE_TOOLS_VIEWER_SERVER_SERVER_H
#define HEAPWIRE_TOOLS_VIEWER_SERVER_SERVER_H

#include "tools/viewer/server/upstream.h"

/* Begins the error of a build that has no viewer. */
#define VIEWER_SERVER_ABSENT "this heapwire was built without the viewer: "

struct viewer_server;

/* listen is HOST:PORT. NULL means the usual port, or a free one if that is taken. On success the caller owns *out,
 * which borrows upstream's strings. */
int viewer_server_start(const char *listen, struct upstream upstream, struct viewer_server **out,
                        struct heapwire_error *err);

const char *viewer_server_url(const struct viewer_server *s);

void viewer_server_stop(struct viewer_server *s); /* Cuts off the requests that are running. */

#endif
