/* roles.h: what a connection can be. A peer's Hello makes it an agent or a client.
 * Threads: the loop's. */
#ifndef HEAPWIRE_SERVER_NET_ROLES_H
#define HEAPWIRE_SERVER_NET_ROLES_H

#include "server/net/connection.h"

/* Takes the listener's next peer, within the limit on connections. */
void handshake_accept(struct hub *hub, uv_stream_t *listener);

/* On success these have set the connection's role. An agent starts work only with agent_link_start(), so that the
 * Welcome can go first. saves_token is for one that will need the same agent token from the next collector. */
int agent_link_open(struct connection *c, const Heapwire__Process *process, bool saves_token,
                    struct heapwire_error *err);
void agent_link_start(struct connection *c);
int client_link_open(struct connection *c, bool forwarded, struct heapwire_error *err);

#endif
