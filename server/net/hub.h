/* hub.h: what all of a collector's connections share. Threads: the loop's, except where noted. */
#ifndef HEAPWIRE_SERVER_NET_HUB_H
#define HEAPWIRE_SERVER_NET_HUB_H

#include <stdatomic.h>
#include <stdbool.h>
#include <uv.h>

#include "server/net/tls_server.h"
#include "server/sessions/titles/registry.h"

struct hub {
    uv_loop_t loop;
    struct connection *connections;     /* Newest first. */
    void (*on_closed)(struct hub *hub); /* A connection has left the list. */
    bool refuses_titles;                /* The collector has been told to stop. */
    struct tls_keys keys;
    char input[64 << 10]; /* For one read from a connection that is encrypted or has ended. */

    /* Fixed once the collector has started, so for any thread. */
    struct registry *registry;
    char *token; /* Or NULL. */
    char agent_token[WIRE_TOKEN_BYTES];
    bool admits_owner, records;
    unsigned hello_ms, silence_ms, pause_ms, query_ms;

    atomic_uint request_count;
    atomic_bool stopping; /* The sessions have ended, and requests are to wait for nothing more. */
};

#endif
