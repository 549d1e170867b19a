/* connection.h: one peer's socket, with its deadlines and the threads that work for it.
 *
 * A connection first *ends*: its role hears of that once, and gets no more messages. When its workers have returned,
 * what is left of its output is written and it is closed and freed. So a worker may use it for as long as it runs.
 * Threads: the loop's, except where noted. */
#ifndef HEAPWIRE_SERVER_NET_CONNECTION_H
#define HEAPWIRE_SERVER_NET_CONNECTION_H

#include "heapwire.pb-c.h"
#include "proto/wire/message_reader.h"
#include "server/net/hub.h"

enum connection_end {
    CONNECTION_CLOSED,  /* By the peer or by the role. */
    CONNECTION_LOST,    /* Silent for too long, or closed in the middle of a message. */
    CONNECTION_REFUSED, /* It broke the protocol or a limit. */
    CONNECTION_STOPPED, /* The collector is stopping. */
};

enum connection_peer { PEER_UNKNOWN, PEER_AGENT, PEER_CLIENT };

struct connection_role {
    enum connection_peer peer;
    size_t max_message_bytes;
    void (*on_message)(void *state, struct raw_message *message); /* Takes the message over. */
    /* reason is NULL for CONNECTION_CLOSED. The role may still post a last word. */
    void (*on_end)(void *state, enum connection_end how, struct heapwire_error *reason);
    void (*release)(void *state);   /* May be NULL. */
    void (*on_paused)(void *state); /* Ten times a second while its input is paused. Only for a role that pauses it. */
};

struct connection {
    /* Fixed, so for any thread. */
    struct hub *hub;
    char peer_address[ADDRESS_TEXT_BYTES];
    bool is_on_loopback;

    /* The loop's. Others only read `next` and `role`. */
    struct connection *next;
    const struct connection_role *role;
    void *state;
    uv_tcp_t socket;
    uv_timer_t timer;
    uv_async_t wake;
    uv_shutdown_t shutdown, early_shutdown;
    struct tls_server *tls; /* NULL on a plain connection. */
    struct message_reader reader;
    struct worker *workers;
    unsigned silent_ticks, stop_ticks, open_handle_count;
    size_t bytes_since_stop;
    bool host_is_watched; /* The OS will report a dead link, so a silent peer is one that stands still. */
    bool has_spoken;      /* In its present role. */
    bool is_past_first_header, paused, stopping, input_over, lingering, output_over, closing;

    atomic_bool ended, wants_end, wants_input, impatient;

    uv_mutex_t mutex;
    uv_cond_t room;
    struct output *unsent, **unsent_end;
    size_t output_bytes; /* Unsent or being written. */
    size_t output_count;
};

/* Takes the listener's next peer. The role's state is the connection itself. NULL if that failed. */
struct connection *connection_accept(struct hub *hub, uv_stream_t *listener, const struct connection_role *role);

void connection_set_role(struct connection *c, const struct connection_role *role, void *state);

/* Runs a function on a thread of its own. */
int connection_add_worker(struct connection *c, void (*run)(void *argument), void *argument,
                          struct heapwire_error *err);

/* Logs the reason, unless there is none or the collector is stopping. Does nothing the second time. */
void connection_end(struct connection *c, enum connection_end how, struct heapwire_error *reason);

/* Ends it as CONNECTION_STOPPED: an agent's once all that has arrived is read, a client's once its requests are done
 * or have had their grace. */
void connection_stop(struct connection *c);

/* Lets the peer see that the connection has ended, before its workers have returned. Later output is dropped. */
void connection_end_output(struct connection *c);

bool connection_is_receiving(const struct connection *c); /* Part of a message has come. */

void connection_pause_input(struct connection *c); /* The time until it resumes does not count as silence. */

/* The rest are for any thread. */

void connection_resume_input(struct connection *c);
void connection_request_end(struct connection *c);
void connection_expect_end(struct connection *c); /* Bears only a fifth of the silence limit from now on. */

/* Queues a message without waiting. Fails if it is too large, or if thousands are still unread. */
int connection_post(struct connection *c, const ProtobufCMessage *message, struct heapwire_error *err);

/* Waits, so never on the loop, until little output is queued or the connection has ended. */
void connection_await_room(struct connection *c);

#endif
