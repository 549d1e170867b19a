#include "server/collector.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/os/signals.h"
#include "server/net/endpoint.h"
#include "server/net/limits.h"
#include "server/net/roles.h"
#include "server/sessions/directory/agent_token.h"
#include "server/sql/meter.h"

enum { BACKLOG = 512 };

struct collector {
    struct hub hub;
    uv_tcp_t listener;
    uv_async_t stop;
    uv_thread_t thread;
    char address[ADDRESS_TEXT_BYTES];
};

int collector_make_token(char token[WIRE_TOKEN_BYTES], struct heapwire_error *err)
{
    uint8_t bytes[WIRE_TOKEN_BYTES / 2];
    int rc = uv_random(NULL, NULL, bytes, sizeof bytes, 0, NULL);
    if (rc < 0) return error_set(err, HEAPWIRE_EFAILED, "cannot make a token: %s", uv_strerror(rc));
    for (size_t i = 0; i < sizeof bytes; i++) snprintf(token + 2 * i, 3, "%02x", bytes[i]);
    return 0;
}

static void on_connection(uv_stream_t *listener, int status)
{
    struct hub *hub = listener->loop->data;
    if (status < 0)
        log_line(&hub->registry->log, "could not accept a connection: %s", uv_strerror(status));
    else
        handshake_accept(hub, listener);
}

/* The titles go first. Until their sessions are finished, queries about them can only be answered here. */
static void go_on_stopping(struct hub *hub)
{
    struct collector *c = (struct collector *)hub;
    if (!hub->refuses_titles || hub->stopping) return;
    for (const struct connection *peer = hub->connections; peer; peer = peer->next)
        if (peer->role->peer == PEER_AGENT) return;
    registry_lock(hub->registry);
    hub->stopping = true;
    registry_unlock_changed(hub->registry);
    uv_close((uv_handle_t *)&c->listener, NULL);
    for (struct connection *peer = hub->connections; peer; peer = peer->next) connection_stop(peer);
}

static void on_stop(uv_async_t *stop)
{
    struct hub *hub = stop->loop->data;
    hub->refuses_titles = true;
    uv_close((uv_handle_t *)stop, NULL);
    registry_begin_stopping(hub->registry);
    for (struct connection *peer = hub->connections; peer; peer = peer->next)
        if (peer->role->peer == PEER_AGENT) connection_stop(peer);
    go_on_stopping(hub);
}

static void run_loop(void *loop)
{
    uv_run(loop, UV_RUN_DEFAULT);
}

static int check_key(const char *token, const char *address, struct heapwire_error *err)
{
    static const char advice[] = "make one with (umask 077; heapwire token > token) and pass --token-file token";
    if (!token)
        return error_set(err, HEAPWIRE_EINVALID, "listening on %s lets other machines in, so it needs a token; %s",
                         address, advice);
    return strlen(token) < TOKEN_MIN_BYTES ? error_set(err, HEAPWIRE_EINVALID, TOKEN_TOO_SHORT "; %s", advice) : 0;
}

static int start_listening(struct collector *c, const char *text, struct heapwire_error *err)
{
    struct sockaddr_storage address;
    int rc = endpoint_resolve(&c->hub.loop, text, &address, err);
    if (rc < 0) return rc;
    if (!endpoint_is_loopback(&address)) TRY(check_key(c->hub.keys.token, text, err));
    rc = uv_tcp_init(&c->hub.loop, &c->listener);
    if (rc == 0) rc = uv_tcp_bind(&c->listener, (const struct sockaddr *)&address, 0);
    if (rc == 0) rc = uv_listen((uv_stream_t *)&c->listener, BACKLOG, on_connection);
    if (rc < 0) return error_set(err, HEAPWIRE_EFAILED, "cannot listen on %s: %s", text, uv_strerror(rc));
    endpoint_name_listener(&c->listener, c->address, c->hub.registry->contact.address);
    return 0;
}

static int open_registry(struct hub *hub, const struct collector_options *options, struct heapwire_error *err)
{
    TRY(registry_open(options->store_dir, (struct symbol_dirs){options->symbol_dirs, options->symbol_dir_count},
                      &hub->registry, err));
    struct registry *r = hub->registry;
    r->max_session_bytes = options->max_session_bytes;
    r->keep = options->keep;
    r->away_limit_ms = options->away_limit_ms ? options->away_limit_ms : LIMIT_AWAY_MS;
    r->max_session_memory_bytes = options->max_session_memory_bytes;
    r->opens_paths = options->opens_paths;
    r->is_shared = hub->token && !options->opens_paths;
    r->log = (struct log){options->log, options->log_context};
    hub->keys.forwarding_token = r->contact.token;
    return collector_make_token(r->contact.token, err);
}

static int take_token(struct hub *hub, const char *text, struct heapwire_error *err)
{
    struct token token = token_parse(text);
    if (!token.length) return 0;
    hub->token = calloc(token.length + 1, 1);
    if (!hub->token) return error_no_memory(err);
    memcpy(hub->token, token.text, token.length);
    if (token_is_key(token)) hub->keys.token = hub->token;
    return 0;
}

static int start(struct collector *c, const struct collector_options *options, struct heapwire_error *err)
{
    struct hub *hub = &c->hub;
    hub->loop.data = hub;
    hub->on_closed = go_on_stopping;
    hub->records = options->records;
    hub->hello_ms = options->hello_limit_ms ? options->hello_limit_ms : LIMIT_HELLO_MS;
    hub->silence_ms = options->silence_limit_ms ? options->silence_limit_ms : LIMIT_SILENCE_MS;
    hub->pause_ms = options->pause_limit_ms ? options->pause_limit_ms : LIMIT_PAUSE_MS;
    hub->query_ms = options->query_limit_ms ? options->query_limit_ms : LIMIT_QUERY_MS;
    TRY(take_token(hub, options->token, err));
    hub->admits_owner = options->admits_owner || !hub->token;
    int rc = open_registry(hub, options, err);
    if (rc == 0) rc = collector_make_token(hub->agent_token, err);
    if (rc == 0 && !hub->token) agent_token_load(hub->registry->store_dir, hub->agent_token);
    if (rc == 0) rc = start_listening(c, options->listen, err);
    if (rc < 0) return rc;
    rc = uv_async_init(&hub->loop, &c->stop, on_stop);
    rc = rc < 0 ? error_set(err, HEAPWIRE_EFAILED, "%s", uv_strerror(rc))
                : signals_create_deaf_thread(&c->thread, run_loop, &hub->loop, err);
    return rc < 0 ? error_set(err, rc, "cannot start the collector: %s", err->message) : 0;
}

static void close_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    uv_close(handle, NULL);
}

/* The loop's thread has ended, or never began. */
static void destroy(struct collector *c)
{
    uv_walk(&c->hub.loop, close_handle, NULL);
    uv_run(&c->hub.loop, UV_RUN_DEFAULT);
    uv_loop_close(&c->hub.loop);
    registry_close(c->hub.registry);
    tls_keys_release(&c->hub.keys);
    free(c->hub.token);
    free(c);
}

int collector_start(const struct collector_options *options, struct collector **out, struct heapwire_error *err)
{
    meter_install();
    struct collector *c = calloc(1, sizeof *c);
    if (!c) return error_no_memory(err);
    int rc = uv_loop_init(&c->hub.loop);
    if (rc < 0) {
        free(c);
        return error_set(err, HEAPWIRE_EFAILED, "cannot start the collector: %s", uv_strerror(rc));
    }
    rc = start(c, options, err);
    if (rc < 0) {
        destroy(c);
        return rc;
    }
    *out = c;
    return 0;
}

const char *collector_address(const struct collector *c)
{
    return c->address;
}

const char *collector_agent_token(const struct collector *c)
{
    return c->hub.agent_token;
}

void collector_stop(struct collector *c)
{
    if (!c) return;
    uv_async_send(&c->stop);
    uv_thread_join(&c->thread);
    destroy(c);
}
