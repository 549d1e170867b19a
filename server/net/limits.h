/* limits.h: the collector's limits on its peers, beyond those in wire.h and inbox.c. docs/limits.md lists them. */
#ifndef HEAPWIRE_SERVER_NET_LIMITS_H
#define HEAPWIRE_SERVER_NET_LIMITS_H

enum {
    LIMIT_CONNECTIONS = 256,
    LIMIT_REQUESTS = 256, /* Running at once. Each has a thread. */
    LIMIT_REQUESTS_PER_CONNECTION = 32,

    /* The defaults of collector_options. */
    LIMIT_HELLO_MS = 5000,
    LIMIT_SILENCE_MS = 10000,
    LIMIT_PAUSE_MS = 3600000, /* Of a title whose host still answers, as it does for one in a debugger. */
    LIMIT_AWAY_MS = 60000,    /* Of a title whose link has broken, before its session ends. */
    LIMIT_QUERY_MS = 600000,

    LIMIT_STOP_GRACE_MS = 3000, /* For running queries to finish once the collector stops. */
    LIMIT_LINGER_MS = 1000,     /* For a peer to read why it is dropped. */

    LIMIT_OUTPUT_BYTES = 1 << 20, /* Of one connection, waiting to be written. */
};

#endif
