/* handshake.c: reads a new peer's Hello, and decides who gets in. */
#include <stdlib.h>
#include <string.h>

#include "proto/os/socket.h"
#include "proto/wire/message.h"
#include "server/net/endpoint.h"
#include "server/net/limits.h"
#include "server/net/roles.h"

/* The time depends on the given token's length alone, which its sender knows. */
static bool token_matches(const char *text, const char *expected)
{
    struct token given = token_parse(text);
    size_t expected_length = strlen(expected);
    volatile unsigned difference = given.length != expected_length;
    for (size_t i = 0; i < given.length; i++)
        difference |= (unsigned char)(given.text[i] ^ expected[i % expected_length]);
    return difference == 0;
}

static bool is_forwarding_client(const Heapwire__Hello *hello)
{
    return hello->forwarded && hello->role == HEAPWIRE__ROLE__ROLE_CLIENT;
}

/* The handshake has proved that the peer has one of the tokens. */
static int check_encrypted(const struct connection *c, const Heapwire__Hello *hello, struct heapwire_error *err)
{
    if (tls_server_is_forwarding(c->tls) ? is_forwarding_client(hello) : !hello->forwarded) return 0;
    return error_set(err, HEAPWIRE_EUNAUTHORIZED, "the forwarding token is for forwarded requests, and no other is");
}

/* The answer is the same whether or not the token is right. */
static int refuse_plain(const Heapwire__Hello *hello, struct heapwire_error *err)
{
    const char *peer = hello->role == HEAPWIRE__ROLE__ROLE_AGENT ? "the agent" : "this client";
    if (!*hello->token)
        return error_set(err, HEAPWIRE_EUNAUTHORIZED,
                         "a token is required; set HEAPWIRE_TOKEN to the collector's token, and update %s if it is too "
                         "old to encrypt with TLS",
                         peer);
    return error_set(err, HEAPWIRE_EUNAUTHORIZED,
                     "beyond loopback the link must be encrypted with TLS; update %s, and make a new token with "
                     "'heapwire token', as this one was sent in the clear",
                     peer);
}

static int check_access(const struct connection *c, const Heapwire__Hello *hello, struct heapwire_error *err)
{
    const struct hub *hub = c->hub;
    if (c->tls) return check_encrypted(c, hello, err);
    if (!c->is_on_loopback) return refuse_plain(hello, err);
    /* Even a collector without a token asks for this one: it proves that both mean the same store. */
    if (hello->forwarded) {
        if (is_forwarding_client(hello) && token_matches(hello->token, hub->registry->contact.token)) return 0;
        return error_set(err, HEAPWIRE_EUNAUTHORIZED, "the forwarding token is wrong");
    }
    if (hub->token && token_matches(hello->token, hub->token)) return 0;
    if (hello->role == HEAPWIRE__ROLE__ROLE_AGENT && token_matches(hello->token, hub->agent_token)) return 0;
    if (hub->admits_owner) {
        if (socket_check_owner(endpoint_socket(&c->socket), err) == 0) return 0;
        return error_set(
            err, HEAPWIRE_EUNAUTHORIZED,
            "without a token a collector lets in only its owner, but %s; start the collector with 'heapwire serve "
            "--token-file F', and set HEAPWIRE_TOKEN to that token",
            err->message);
    }
    return error_set(err, HEAPWIRE_EUNAUTHORIZED, "%s; set HEAPWIRE_TOKEN to the collector's token",
                     *hello->token ? "the token is wrong" : "a token is required");
}

static int admit(struct connection *c, const Heapwire__Hello *hello, struct heapwire_error *err)
{
    if (!hello) return error_set(err, HEAPWIRE_EPROTO, "the first message is not a heapwire Hello");
    if (hello->version != WIRE_VERSION)
        return error_set(err, HEAPWIRE_EUNSUPPORTED,
                         "the peer speaks protocol version %u and this collector version %d; update the older one",
                         hello->version, WIRE_VERSION);
    int rc = check_access(c, hello, err);
    if (rc < 0) return rc;
    if (hello->role == HEAPWIRE__ROLE__ROLE_CLIENT) return client_link_open(c, hello->forwarded, err);
    if (hello->role != HEAPWIRE__ROLE__ROLE_AGENT)
        return error_set(err, HEAPWIRE_EUNSUPPORTED, "role %d is neither agent nor client", (int)hello->role);
    if (!c->hub->records) return error_set(err, HEAPWIRE_EUNSUPPORTED, "this collector only answers queries");
    if (!hello->process) return error_set(err, HEAPWIRE_EPROTO, "an agent's Hello must describe its process");
    bool saves_token = !c->hub->token && token_matches(hello->token, c->hub->agent_token);
    return agent_link_open(c, hello->process, saves_token, err);
}

/* Takes either the Hello that was admitted, or a refusal. */
static void send_welcome(struct connection *c, const Heapwire__Hello *hello, struct heapwire_error *refusal)
{
    struct heapwire_error ignored;
    Heapwire__Error error;
    Heapwire__Welcome welcome = HEAPWIRE__WELCOME__INIT;
    welcome.version = WIRE_VERSION;
    if (refusal) {
        error = message_make_error(refusal);
        welcome.error = &error;
    } else if (hello && !c->hub->token && hello->role == HEAPWIRE__ROLE__ROLE_CLIENT && !hello->forwarded) {
        welcome.agent_token = c->hub->agent_token;
    }
    welcome.resumes_captures = welcome.finds_functions = welcome.stores_snapshots =
        hello && hello->role == HEAPWIRE__ROLE__ROLE_AGENT;
    welcome.weighs_samples = welcome.stores_snapshots;
    welcome.imports_recordings = welcome.stores_snapshots;
    welcome.keeps_windows = welcome.stores_snapshots;
    connection_post(c, &welcome.base, &ignored);
}

static void on_message(void *state, struct raw_message *message)
{
    struct connection *c = state;
    struct heapwire_error err;
    Heapwire__Hello *hello = heapwire__hello__unpack(NULL, message->size_bytes, message->bytes);
    free(message);
    if (hello && hello->role == HEAPWIRE__ROLE__ROLE_AGENT && c->hub->refuses_titles) {
        connection_stop(c);
    } else if (admit(c, hello, &err) < 0) {
        connection_end(c, CONNECTION_REFUSED, &err);
    } else {
        registry_count_handshakes(c->hub->registry, -1);
        send_welcome(c, hello, NULL);
        if (c->role->peer == PEER_AGENT) agent_link_start(c);
    }
    if (hello) heapwire__hello__free_unpacked(hello, NULL);
}

/* A stopping collector gives no refusal, so that an agent tries again as it does when there is none. */
static void on_end(void *state, enum connection_end how, struct heapwire_error *reason)
{
    struct connection *c = state;
    registry_count_handshakes(c->hub->registry, -1);
    if (how == CONNECTION_CLOSED) log_line(&c->hub->registry->log, "%s left without a Hello", c->peer_address);
    if (how == CONNECTION_LOST || how == CONNECTION_REFUSED) send_welcome(c, NULL, reason);
}

static const struct connection_role handshake_role = {PEER_UNKNOWN, WIRE_MAX_HELLO_BYTES, on_message, on_end, NULL,
                                                      NULL};

void handshake_accept(struct hub *hub, uv_stream_t *listener)
{
    struct connection *newcomer = connection_accept(hub, listener, &handshake_role);
    if (!newcomer) {
        log_line(&hub->registry->log, "could not accept a connection");
        return;
    }
    registry_count_handshakes(hub->registry, 1);

    /* The peer that has waited longest to say hello makes way, so peers without a token cannot keep the others out. */
    struct connection *oldest = newcomer;
    unsigned open_count = 0, lingering_count = 0;
    for (struct connection *c = newcomer; c; c = c->next) {
        if (c->lingering && ++lingering_count > LIMIT_CONNECTIONS) connection_stop(c);
        if (c->lingering) continue;
        open_count++;
        if (c->role->peer == PEER_UNKNOWN) oldest = c;
    }
    if (open_count <= LIMIT_CONNECTIONS) return;
    struct heapwire_error err;
    error_format(&err, HEAPWIRE_ELIMIT, "the collector is at its limit of %d connections", LIMIT_CONNECTIONS);
    connection_end(oldest, CONNECTION_REFUSED, &err);
}
