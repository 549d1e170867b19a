#include "proto/client/client.h"

#include <stdlib.h>
#include <string.h>

#include "proto/os/clock.h"
#include "proto/os/stream.h"
#include "proto/wire/address.h"
#include "proto/wire/message.h"
#include "proto/wire/wire.h"

enum { DEFAULT_HELLO_TIMEOUT_MS = 10000 };

struct client {
    struct stream stream;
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
    rc = stream_write(&c->stream, bytes, size_bytes, err);
    free(bytes);
    return rc < 0 ? cut_off(c, err) : 0;
}

/* The caller releases the message. NULL on failure. */
static void *receive(struct client *c, const ProtobufCMessageDescriptor *type, struct heapwire_error *err)
{
    uint8_t header[WIRE_HEADER_BYTES];
    if (stream_read(&c->stream, header, sizeof header, err) < 0) {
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
    } else if (stream_read(&c->stream, bytes, size_bytes, err) < 0) {
        cut_off(c, err);
    } else {
        message = protobuf_c_message_unpack(type, NULL, size_bytes, bytes);
        if (!message) not_a_collector(c, err);
    }
    free(bytes);
    return message;
}

static int say_hello(struct client *c, const struct client_options *options, struct heapwire_error *err)
{
    Heapwire__Hello hello = HEAPWIRE__HELLO__INIT;
    hello.version = WIRE_VERSION;
    hello.role = HEAPWIRE__ROLE__ROLE_CLIENT;
    hello.forwarded = options->forwarded;
    if (options->token) hello.token = (char *)options->token;
    int rc = send_message(c, &hello.base, WIRE_MAX_HELLO_BYTES, err);
    if (rc < 0) return rc;
    Heapwire__Welcome *welcome = receive(c, &heapwire__welcome__descriptor, err);
    if (!welcome) return err->code;
    if (welcome->error) {
        rc = message_take_error(welcome->error, err);
        error_format(err, rc, "the collector at %s refused the connection: %s", c->address, err->message);
    } else if (welcome->version < WIRE_VERSION) {
        rc = not_a_collector(c, err);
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
    c->stream = (struct stream){.on_idle = options->on_idle, .idle_context = options->idle_context};
    c->stream.deadline_ms =
        clock_now_ms() + (options->hello_timeout_ms ? options->hello_timeout_ms : DEFAULT_HELLO_TIMEOUT_MS);
    rc = stream_connect(&c->stream, address.host, address.port, err) < 0 ? cut_off(c, err) : say_hello(c, options, err);
    if (rc < 0) {
        client_close(c);
        return rc;
    }
    c->stream.deadline_ms = 0;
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
    stream_close(&c->stream);
    free(c->agent_token);
    free(c);
}
