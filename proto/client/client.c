#include "proto/client/client.h"

#include <stdlib.h>
#include <string.h>
#include <uv.h>

#include "proto/os/clock.h"
#include "proto/os/stream.h"
#include "proto/tls/blocking/tls_stream.h"
#include "proto/wire/address.h"
#include "proto/wire/message.h"
#include "proto/wire/wire.h"

enum { DEFAULT_HELLO_TIMEOUT_MS = 10000 };

struct client {
    struct stream socket;
    struct tls_stream stream;
    char address[ADDRESS_TEXT_BYTES];
    uint64_t request_id;
    char *agent_token;
    bool cut_off;
};

static int cut_off(struct client *c, struct heapwire_error *err)
{
    c->cut_off = true;
    error_format(err, err->code, "%s the collector at %s: %s", c->request_id ? "lost" : "cannot reach", c->address,
                 err->message);
    return err->code;
}

static int not_a_collector(const struct client *c, struct heapwire_error *err)
{
    return error_set(err, HEAPWIRE_EPROTO, "what answers at %s does not speak heapwire's protocol", c->address);
}

static int send_message(struct client *c, const ProtobufCMessage *message, size_t max_bytes, struct heapwire_error *err)
{
    uint8_t *bytes;
    size_t size_bytes;
    int rc = message_pack(message, max_bytes, &bytes, &size_bytes, err);
    if (rc < 0) return rc;
    rc = tls_stream_write(&c->stream, bytes, size_bytes, err);
    free(bytes);
    return rc < 0 ? cut_off(c, err) : 0;
}

/* The caller releases the message. NULL on failure. */
static void *receive(struct client *c, const ProtobufCMessageDescriptor *type, struct heapwire_error *err)
{
    uint8_t header[WIRE_HEADER_BYTES];
    if (tls_stream_read(&c->stream, header, sizeof header, err) < 0) {
        cut_off(c, err);
        return NULL;
    }
    size_t size_bytes = wire_get_length(header);
    if (size_bytes > WIRE_MAX_MESSAGE_BYTES) {
        not_a_collector(c, err);
        return NULL;
    }
    ProtobufCMessage *message = NULL;
    uint8_t *bytes = malloc(size_bytes + 1);
    if (!bytes) {
        (void)error_no_memory(err);
    } else if (tls_stream_read(&c->stream, bytes, size_bytes, err) < 0) {
        cut_off(c, err);
    } else {
        message = protobuf_c_message_unpack(type, NULL, size_bytes, bytes);
        if (!message) not_a_collector(c, err);
    }
    free(bytes);
    return message;
}

static int refused(const struct client *c, struct heapwire_error *err)
{
    return error_set(err, err->code, "the collector at %s refused the connection: %s", c->address, err->message);
}

static int write_socket(void *socket, const void *bytes, size_t size_bytes, struct heapwire_error *err)
{
    return stream_write(socket, bytes, size_bytes, err);
}

static int read_socket(void *socket, void *bytes, size_t room_bytes, size_t *count, struct heapwire_error *err)
{
    return stream_read_some(socket, bytes, room_bytes, count, err);
}

static int encrypt_link(struct client *c, struct token token, const char *identity, struct heapwire_error *err)
{
    if (token.length < TOKEN_MIN_BYTES && !stream_is_on_loopback(&c->socket))
        return error_set(err, HEAPWIRE_EUNAUTHORIZED, TOKEN_TOO_SHORT "; set HEAPWIRE_TOKEN to that of %s", c->address);
    uint8_t seed[TLS_SEED_BYTES];
    int rc = uv_random(NULL, NULL, seed, sizeof seed, 0, NULL);
    if (rc < 0) return error_set(err, HEAPWIRE_EFAILED, "encryption needs random bytes: %s", uv_strerror(rc));
    rc = tls_stream_encrypt(&c->stream, token, identity, seed, err);
    if (rc == HEAPWIRE_EUNAUTHORIZED) return refused(c, err);
    if (rc == HEAPWIRE_EPROTO) return not_a_collector(c, err);
    return rc < 0 ? cut_off(c, err) : 0;
}

static int say_hello(struct client *c, const struct client_options *options, struct heapwire_error *err)
{
    struct token token = token_parse(options->token);
    /* The forwarding token is heapwire's own too, but a collector may listen on another address alone. */
    if (options->forwarded) token.is_private = stream_is_on_loopback(&c->socket);
    if (token_is_key(token))
        TRY(encrypt_link(c, token, options->forwarded ? TOKEN_FORWARDING_IDENTITY : TOKEN_IDENTITY, err));

    Heapwire__Hello hello = HEAPWIRE__HELLO__INIT;
    hello.version = WIRE_VERSION;
    hello.role = options->recorded ? HEAPWIRE__ROLE__ROLE_AGENT : HEAPWIRE__ROLE__ROLE_CLIENT;
    hello.process = (Heapwire__Process *)options->recorded;
    hello.forwarded = options->forwarded;
    hello.token = (char *)token_for_hello(token);
    int rc = send_message(c, &hello.base, WIRE_MAX_HELLO_BYTES, err);
    if (rc < 0) return rc;
    Heapwire__Welcome *welcome = receive(c, &heapwire__welcome__descriptor, err);
    if (!welcome) return err->code;
    if (welcome->error) {
        (void)message_take_error(welcome->error, err);
        rc = refused(c, err);
    } else if (welcome->version < WIRE_VERSION) {
        rc = not_a_collector(c, err);
    } else if (options->recorded && !welcome->imports_recordings) {
        rc = error_set(err, HEAPWIRE_EUNSUPPORTED, "the collector at %s is too old to import: update it", c->address);
    } else if (*welcome->agent_token && !(c->agent_token = strdup(welcome->agent_token))) {
        rc = error_no_memory(err);
    }
    heapwire__welcome__free_unpacked(welcome, NULL);
    return rc;
}

int client_connect(const struct client_options *options, struct client **out, struct heapwire_error *err)
{
    struct address address;
    int rc = address_parse(options->address, &address, err);
    if (rc < 0) return rc;
    struct client *c = calloc(1, sizeof *c);
    if (!c) return error_no_memory(err);
    address_format(c->address, &address);
    c->stream = (struct tls_stream){.write = write_socket, .read_some = read_socket, .socket = &c->socket};
    c->socket = (struct stream){.on_idle = options->on_idle, .idle_context = options->idle_context};
    c->socket.deadline_ms =
        clock_now_ms() + (options->hello_timeout_ms ? options->hello_timeout_ms : DEFAULT_HELLO_TIMEOUT_MS);
    rc = stream_connect(&c->socket, address.host, address.port, err) < 0 ? cut_off(c, err) : say_hello(c, options, err);
    if (rc < 0) {
        client_close(c);
        return rc;
    }
    c->socket.deadline_ms = 0;
    *out = c;
    return 0;
}

int client_send(struct client *c, Heapwire__Request *request, struct heapwire_error *err)
{
    request->id = ++c->request_id;
    return send_message(c, &request->base, WIRE_MAX_REQUEST_BYTES, err);
}

int client_receive(struct client *c, Heapwire__Response **out, struct heapwire_error *err)
{
    Heapwire__Response *page = receive(c, &heapwire__response__descriptor, err);
    *out = NULL;
    if (!page) return err->code;
    if (!page->error && page->id == c->request_id) {
        *out = page;
        return 0;
    }
    int rc = page->error ? message_take_error(page->error, err) : not_a_collector(c, err);
    heapwire__response__free_unpacked(page, NULL);
    return rc;
}

int client_send_framed(struct client *c, const uint8_t *bytes, size_t size_bytes, struct heapwire_error *err)
{
    c->request_id = 1; /* So that a failure says that the collector was lost. */
    return tls_stream_write(&c->stream, bytes, size_bytes, err) < 0 ? cut_off(c, err) : 0;
}

int client_receive_command(struct client *c, Heapwire__AgentCommand **out, struct heapwire_error *err)
{
    *out = receive(c, &heapwire__agent_command__descriptor, err);
    if (!*out) return err->code;
    if ((*out)->command_case != HEAPWIRE__AGENT_COMMAND__COMMAND_ERROR) return 0;
    int rc = message_take_error((*out)->error, err);
    heapwire__agent_command__free_unpacked(*out, NULL);
    return rc;
}

/* With whole, pages are merged into it and on_page sees only those with progress. */
static int exchange(struct client *c, Heapwire__Request *request, client_page_fn *on_page, void *context,
                    Heapwire__Response *whole, struct heapwire_error *err)
{
    int rc = client_send(c, request, err);
    for (bool last = false; rc == 0 && !last;) {
        Heapwire__Response *page;
        rc = client_receive(c, &page, err);
        if (!page) return rc;
        last = page->last;
        if (on_page && (!whole || page->progress)) rc = on_page(context, page, err);
        if (rc == 0 && whole) rc = message_merge_page(whole, page, err);
        heapwire__response__free_unpacked(page, NULL);
    }
    return rc;
}

int client_stream(struct client *c, Heapwire__Request *request, client_page_fn *on_page, void *context,
                  struct heapwire_error *err)
{
    return exchange(c, request, on_page, context, NULL, err);
}

int client_ask(struct client *c, Heapwire__Request *request, client_page_fn *on_progress, void *context,
               Heapwire__Response **out, struct heapwire_error *err)
{
    Heapwire__Response *whole = heapwire__response__unpack(NULL, 0, (const uint8_t *)"");
    if (!whole) return error_no_memory(err);
    int rc = exchange(c, request, on_progress, context, whole, err);
    if (rc < 0) {
        heapwire__response__free_unpacked(whole, NULL);
        return rc;
    }
    whole->id = request->id;
    *out = whole;
    return 0;
}

const char *client_agent_token(const struct client *c)
{
    return c->agent_token;
}

bool client_is_cut_off(const struct client *c)
{
    return c->cut_off;
}

void client_close(struct client *c)
{
    if (!c) return;
    tls_stream_release(&c->stream);
    stream_close(&c->socket);
    free(c->agent_token);
    free(c);
}
