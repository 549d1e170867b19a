/* collector.h: a whole collector, on threads of its own. This is all that the tools see of server/. */
#ifndef HEAPWIRE_SERVER_COLLECTOR_H
#define HEAPWIRE_SERVER_COLLECTOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/base/error.h"
#include "proto/base/keep.h"
#include "proto/wire/wire.h"

struct collector;

/* Strings are copied. */
struct collector_options {
    const char *store_dir; /* Made when the first session needs it. */
    const char *listen;    /* HOST:PORT. Port 0 picks one. Beyond loopback, a token fit for a key is required. */
    const char *token;     /* As for token_parse(). With none, only this account and root get in. */
    bool admits_owner;     /* They do so even though there is a token. */
    const char *const *symbol_dirs;
    size_t symbol_dir_count;
    uint64_t max_session_bytes;        /* 0 for no limit. */
    uint64_t max_session_memory_bytes; /* 0 for the default, 8 GiB. */
    struct keep keep;                  /* For the sessions whose titles ask for no window. */

    /* How long a peer may take to say hello, a link may be dead, a title may stand still, and a query may work. 0 for
     * the usual limit. */
    unsigned hello_limit_ms, silence_limit_ms, pause_limit_ms, query_limit_ms;

    unsigned away_limit_ms; /* How long a session waits for a title whose link has broken. 0 for the usual minute. */

    /* Takes agents, and lets the store's other collectors find it. Off for one that only answers a command. */
    bool records;

    /* Request.session may be the path of a session file. Only for a collector whose one client is its own process. */
    bool opens_paths;

    /* Gets one printable line, with no newline, per connection, session and error, from any thread. May be NULL. */
    void (*log)(void *context, const char *line);
    void *log_context;
};

/* Returns once it listens. Its threads have every signal blocked, so they leave signals to the caller. On success the
 * caller owns *out and releases it with collector_stop(). */
int collector_start(const struct collector_options *options, struct collector **out, struct heapwire_error *err);

/* HOST:PORT, with the port that it really has. Valid until collector_stop(). */
const char *collector_address(const struct collector *c);

/* A token that lets in titles of any account, but no client. Valid until collector_stop(). */
const char *collector_agent_token(const struct collector *c);

/* Finishes the live sessions, closes every connection and frees c. Accepts NULL. */
void collector_stop(struct collector *c);

/* 128 random bits in hex, terminated. */
int collector_make_token(char token[WIRE_TOKEN_BYTES], struct heapwire_error *err);

#endif
