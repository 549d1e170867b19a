/* client.h: a blocking query client, for the CLI and for a collector that forwards to another.
 * Threads: one at a time per client. */
#ifndef HEAPWIRE_PROTO_CLIENT_CLIENT_H
#define HEAPWIRE_PROTO_CLIENT_CLIENT_H

#include <stdbool.h>

#include "heapwire.pb-c.h"
#include "proto/base/error.h"

struct client;

struct client_options {
    const char *address;       /* HOST:PORT */
    const char *token;         /* As for token_parse(). Unless it is private, it encrypts the link. */
    bool forwarded;            /* Hello.forwarded */
    unsigned hello_timeout_ms; /* For connecting and being welcomed. 0 means 10 s. */

    /* Unless it is NULL, the peer is no client but the agent of this process, whose recording it plays. */
    const Heapwire__Process *recorded;

    /* Called every 50 ms or so while the collector is silent. A failure ends the wait with that error. May be NULL. */
    int (*on_idle)(void *context, struct heapwire_error *err);
    void *idle_context;
};

/* Connects and says hello. On success the caller owns *out and releases it with client_close(). */
int client_connect(const struct client_options *options, struct client **out, struct heapwire_error *err);

/* Borrows a page until it returns. A failure ends the request with that error, and the client must then be closed. */
typedef int client_page_fn(void *context, const Heapwire__Response *page, struct heapwire_error *err);

/* Sends the request, whose id it sets, and hands over each page, those with only progress too. An error from the
 * collector comes back in err, not as a page. */
int client_stream(struct client *c, Heapwire__Request *request, client_page_fn *on_page, void *context,
                  struct heapwire_error *err);

/* As client_stream(), but merges the pages. on_progress may be NULL, and sees only the pages that have progress. On
 * success the caller owns *out and releases it with heapwire__response__free_unpacked(*out, NULL). */
int client_ask(struct client *c, Heapwire__Request *request, client_page_fn *on_progress, void *context,
               Heapwire__Response **out, struct heapwire_error *err);

/* For a caller that takes pages at its own pace. client_send() sets the request's id. Each client_receive() then gives
 * a page, until one has `last`, and the caller releases it with heapwire__response__free_unpacked(*out, NULL). */
int client_send(struct client *c, Heapwire__Request *request, struct heapwire_error *err);
int client_receive(struct client *c, Heapwire__Response **out, struct heapwire_error *err);

/* For a recording's agent. The first takes a message that is packed, behind its length. The caller releases *out with
 * heapwire__agent_command__free_unpacked(*out, NULL). An error from the collector comes back in err. */
int client_send_framed(struct client *c, const uint8_t *bytes, size_t size_bytes, struct heapwire_error *err);
int client_receive_command(struct client *c, Heapwire__AgentCommand **out, struct heapwire_error *err);

/* Welcome.agent_token, or NULL. Valid until client_close(). */
const char *client_agent_token(const struct client *c);

/* After a failure: true if the connection was lost or given up, false if the collector or a callback gave the error. */
bool client_is_cut_off(const struct client *c);

void client_close(struct client *c); /* Accepts NULL. */

#endif
