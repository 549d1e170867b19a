/* output.h: a connection's messages, from connection_post() to its socket. Threads: the loop's. */
#ifndef HEAPWIRE_SERVER_NET_OUTPUT_H
#define HEAPWIRE_SERVER_NET_OUTPUT_H

#include "server/net/connection.h"

void output_write_unsent(struct connection *c);
void output_write_for_tls(struct connection *c); /* What TLS itself has to say. */

#endif
