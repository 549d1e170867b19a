#include "server/net/connection.h"

#include <stdio.h>
#include <stdlib.h>

#include "proto/os/socket.h"
#include "server/net/endpoint.h"
#include "server/net/limits.h"
#include "server/net/output.h"

enum {
    /* Silence is counted in ticks, so a collector that was itself suspended blames no peer for that time. */
    TICKS_PER_LIMIT = 10,
    IMPATIENT_TICKS = 2,
    PAUSED_TICK_MS = 100,

    /* A stopping collector reads from an agent until its socket is empty, but only as much as sockets can hold. */
    DRAIN_TICK_MS = 2,
    DRAIN_MAX_TICKS = 250,
    DRAIN_MAX_BYTES = 16 << 20,

    KEEPALIVE_S = 30,
};

struct worker {
    struct worker *next;
    struct connection *connection;
    uv_thread_t thread;
    void (*run)(void *argument);
    void *argument;
    atomic_bool done;
};

static uv_stream_t *stream_of(struct connection *c)
{
    return (uv_stream_t *)&c->socket;
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct connection *c = handle->data;
    if (--c->open_handle_count) return;
    struct hub *hub = c->hub;
    struct connection **link = &hub->connections;
    while (*link != c) link = &(*link)->next;
    *link = c->next;
    if (c->role->release) c->role->release(c->state);
    free(c->reader.message);
    tls_server_close(c->tls);
    uv_cond_destroy(&c->room);
    uv_mutex_destroy(&c->mutex);
    free(c);
    hub->on_closed(hub);
}

static void close_handles(struct connection *c)
{
    if (c->closing) return;
    c->closing = true;
    uv_close((uv_handle_t *)&c->socket, on_handle_closed);
    uv_close((uv_handle_t *)&c->timer, on_handle_closed);
    uv_close((uv_handle_t *)&c->wake, on_handle_closed);
}

static void on_linger_over(uv_timer_t *timer)
{
    close_handles(timer->data);
}

static void on_shut_down(uv_shutdown_t *shutdown, int status)
{
    struct connection *c = shutdown->data;
    c->output_over = true;
    if (status < 0 || c->input_over || c->hub->refuses_titles) close_handles(c);
}

/* Closing a socket with unread input resets it, and the peer might never see why it was dropped. So it lingers. */
static void linger_if_done(struct connection *c)
{
    if (!c->ended || c->workers || c->lingering) return;
    c->lingering = true;
    output_write_unsent(c);
    if (c->tls) {
        tls_server_say_goodbye(c->tls);
        output_write_for_tls(c);
    }
    c->shutdown.data = c;
    uv_timer_start(&c->timer, on_linger_over, LIMIT_LINGER_MS, 0);
    if (uv_shutdown(&c->shutdown, stream_of(c), on_shut_down) < 0) close_handles(c);
}

static void on_room_wanted(uv_handle_t *handle, size_t suggested_bytes, uv_buf_t *buffer)
{
    (void)suggested_bytes;
    struct connection *c = handle->data;
    size_t room_bytes = sizeof c->hub->input;
    char *room = c->ended || c->tls ? c->hub->input : (char *)message_reader_room(&c->reader, &room_bytes);
    *buffer = uv_buf_init(room, (unsigned)room_bytes);
}

static void end_for_stop(struct connection *c)
{
    struct heapwire_error reason;
    error_format(&reason, HEAPWIRE_EFAILED, "the collector is stopping");
    connection_end(c, CONNECTION_STOPPED, &reason);
}

static bool is_midway(const struct connection *c)
{
    return message_reader_is_midway(&c->reader) || (c->tls && tls_server_is_midway(c->tls));
}

static void on_input_over(struct connection *c, int cause)
{
    struct heapwire_error reason;
    c->input_over = true;
    uv_read_stop(stream_of(c));
    if (c->output_over) close_handles(c);
    if (cause == UV_ETIMEDOUT || cause == UV_EHOSTUNREACH) {
        error_format(&reason, HEAPWIRE_EFAILED, "its host stopped answering");
        connection_end(c, CONNECTION_LOST, &reason);
    } else if (is_midway(c)) {
        error_format(&reason, HEAPWIRE_EPROTO, "the connection ended in the middle of a message");
        connection_end(c, CONNECTION_LOST, &reason);
    } else if (cause != UV_EOF && cause != UV_ECONNRESET) {
        error_format(&reason, HEAPWIRE_EFAILED, "the connection broke: %s", uv_strerror(cause));
        connection_end(c, CONNECTION_LOST, &reason);
    } else {
        connection_end(c, CONNECTION_CLOSED, NULL);
    }
}

/* The bytes are in the reader's room. */
static void take_plain(struct connection *c, size_t size_bytes)
{
    struct raw_message *message;
    struct heapwire_error err;
    if (message_reader_advance(&c->reader, size_bytes, c->role->max_message_bytes, &message, &err) < 0)
        connection_end(c, CONNECTION_REFUSED, &err);
    else if (message)
        c->role->on_message(c->state, message);
}

/* Hands on all the messages that these bytes complete, even if the role pauses the input meanwhile. That is at most one
 * read more than it wanted, and leaves nothing waiting here that the socket would not announce. */
static void take_encrypted(struct connection *c, const void *bytes, size_t size_bytes)
{
    struct heapwire_error err;
    int rc = tls_server_put(c->tls, bytes, size_bytes, &err);
    output_write_for_tls(c);
    for (size_t count = 1, room_bytes; rc == 0 && count && !c->ended;) {
        uint8_t *room = message_reader_room(&c->reader, &room_bytes);
        rc = tls_server_read(c->tls, room, room_bytes, &count, &err);
        if (rc == 0 && count) take_plain(c, count);
    }
    if (rc == TLS_SERVER_CLOSED) on_input_over(c, UV_EOF);
    /* The network may be to blame, so an agent is to try again. */
    if (rc < 0) connection_end(c, CONNECTION_LOST, &err);
}

/* What would be the first message's length tells whether the peer encrypts. */
static void take_first(struct connection *c, size_t size_bytes)
{
    c->is_past_first_header = c->reader.filled_bytes + size_bytes == WIRE_HEADER_BYTES;
    if (!c->is_past_first_header || !token_starts_tls(c->reader.header)) {
        take_plain(c, size_bytes);
        return;
    }
    struct message_reader first = c->reader;
    c->reader = (struct message_reader){0};
    struct heapwire_error err;
    if (tls_server_open(&c->hub->keys, &c->tls, &err) < 0)
        connection_end(c, CONNECTION_LOST, &err);
    else
        take_encrypted(c, first.header, sizeof first.header);
}

static void on_read(uv_stream_t *stream, ssize_t read_bytes, const uv_buf_t *buffer)
{
    struct connection *c = stream->data;
    if (read_bytes < 0) on_input_over(c, (int)read_bytes);
    if (read_bytes <= 0 || c->ended) return;
    if (c->role->peer != PEER_UNKNOWN) c->silent_ticks = 0;
    c->has_spoken = true;
    if (c->tls)
        take_encrypted(c, buffer->base, (size_t)read_bytes);
    else if (c->is_past_first_header)
        take_plain(c, (size_t)read_bytes);
    else
        take_first(c, (size_t)read_bytes);
    if (c->stopping && (c->bytes_since_stop += (size_t)read_bytes) > DRAIN_MAX_BYTES) end_for_stop(c);
}

static void read_on(struct connection *c)
{
    if (c->paused && !c->input_over) uv_read_start(stream_of(c), on_room_wanted, on_read);
    c->paused = false;
}

static uint64_t allowed_silent_ticks(struct connection *c)
{
    if (c->impatient) return IMPATIENT_TICKS;
    bool may_be_held = c->host_is_watched && c->has_spoken && !is_midway(c);
    return may_be_held ? c->hub->pause_ms / uv_timer_get_repeat(&c->timer) : TICKS_PER_LIMIT;
}

static void on_tick(uv_timer_t *timer)
{
    struct connection *c = timer->data;
    enum connection_peer peer = c->role->peer;
    if (c->paused) {
        uv_timer_start(timer, on_tick, PAUSED_TICK_MS, uv_timer_get_repeat(timer));
        c->role->on_paused(c->state);
        return;
    }
    if (peer == PEER_CLIENT && !is_midway(c)) return;
    uint64_t allowed_ticks = allowed_silent_ticks(c);
    if (++c->silent_ticks <= allowed_ticks) return;
    double limit_s = (double)(uv_timer_get_repeat(timer) * allowed_ticks) / 1000;
    struct heapwire_error reason;
    if (peer == PEER_UNKNOWN)
        error_format(&reason, HEAPWIRE_ELIMIT, "no Hello came within %g s", limit_s);
    else
        error_format(&reason, HEAPWIRE_EFAILED, "%s for %g s",
                     peer == PEER_AGENT ? "nothing came from the title" : "half a request was left waiting", limit_s);
    connection_end(c, CONNECTION_LOST, &reason);
}

/* The loop polls the socket between any two ticks, so two without input mean that it is empty. */
static void on_stop_tick(uv_timer_t *timer)
{
    struct connection *c = timer->data;
    if (c->role->peer != PEER_AGENT || ++c->silent_ticks >= 2 || ++c->stop_ticks > DRAIN_MAX_TICKS) end_for_stop(c);
}

static void on_wake(uv_async_t *wake)
{
    struct connection *c = wake->data;
    for (struct worker **link = &c->workers, *worker; (worker = *link);) {
        if (!worker->done) {
            link = &worker->next;
            continue;
        }
        *link = worker->next;
        uv_thread_join(&worker->thread);
        free(worker);
    }
    output_write_unsent(c);
    if (atomic_exchange(&c->wants_input, false)) read_on(c);
    if (c->wants_end) connection_end(c, CONNECTION_CLOSED, NULL);
    if (c->stopping && !c->workers) end_for_stop(c);
    linger_if_done(c);
}

struct connection *connection_accept(struct hub *hub, uv_stream_t *listener, const struct connection_role *role)
{
    struct connection *c = calloc(1, sizeof *c);
    if (!c || uv_mutex_init(&c->mutex) < 0 || uv_cond_init(&c->room) < 0) {
        free(c);
        return NULL;
    }
    c->hub = hub;
    c->unsent_end = &c->unsent;
    c->next = hub->connections;
    hub->connections = c;
    /* None of these can fail: no socket is made yet, and the loop already has its wake-up descriptor. */
    uv_tcp_init(&hub->loop, &c->socket);
    uv_timer_init(&hub->loop, &c->timer);
    uv_async_init(&hub->loop, &c->wake, on_wake);
    c->socket.data = c->timer.data = c->wake.data = c;
    c->open_handle_count = 3;
    connection_set_role(c, role, c);
    if (uv_accept(listener, stream_of(c)) < 0 || uv_read_start(stream_of(c), on_room_wanted, on_read) < 0) {
        c->ended = c->lingering = true;
        close_handles(c);
        return NULL;
    }
    uv_tcp_nodelay(&c->socket, 1);
    uv_tcp_keepalive(&c->socket, 1, KEEPALIVE_S);
    endpoint_name_peer(&c->socket, c->peer_address);
    c->is_on_loopback = endpoint_peer_is_loopback(&c->socket);
    return c;
}

void connection_set_role(struct connection *c, const struct connection_role *role, void *state)
{
    uint64_t tick_ms = (role->peer == PEER_UNKNOWN ? c->hub->hello_ms : c->hub->silence_ms) / TICKS_PER_LIMIT;
    if (!tick_ms) tick_ms = 1;
    c->role = role;
    c->state = state;
    c->silent_ticks = 0;
    c->has_spoken = false;
    c->host_is_watched = role->peer == PEER_AGENT && socket_watch_host(endpoint_socket(&c->socket), c->hub->silence_ms);
    uv_timer_start(&c->timer, on_tick, tick_ms, tick_ms);
}

static void run_worker(void *argument)
{
    struct worker *worker = argument;
    struct connection *c = worker->connection;
    worker->run(worker->argument);
    worker->done = true;
    uv_async_send(&c->wake); /* The handle outlives this call, since the loop joins the thread first. */
}

int connection_add_worker(struct connection *c, void (*run)(void *argument), void *argument, struct heapwire_error *err)
{
    struct worker *worker = malloc(sizeof *worker);
    if (!worker) return error_no_memory(err);
    *worker = (struct worker){.next = c->workers, .connection = c, .run = run, .argument = argument};
    int rc = uv_thread_create(&worker->thread, run_worker, worker);
    if (rc < 0) {
        free(worker);
        return error_set(err, HEAPWIRE_EFAILED, "the collector cannot start a thread: %s", uv_strerror(rc));
    }
    c->workers = worker;
    return 0;
}

void connection_end(struct connection *c, enum connection_end how, struct heapwire_error *reason)
{
    if (c->ended) return;
    uv_mutex_lock(&c->mutex);
    c->ended = true;
    uv_cond_broadcast(&c->room);
    uv_mutex_unlock(&c->mutex);
    uv_timer_stop(&c->timer);
    if (reason && how != CONNECTION_STOPPED)
        log_line(&c->hub->registry->log, "dropped %s: %s", c->peer_address, reason->message);
    c->role->on_end(c->state, how, reason);
    read_on(c);
    linger_if_done(c);
}

void connection_stop(struct connection *c)
{
    if (c->lingering && c->output_over) close_handles(c);
    if (c->ended || c->stopping) return;
    c->stopping = true;
    c->silent_ticks = 0;
    read_on(c);
    uint64_t tick_ms = c->role->peer == PEER_AGENT ? DRAIN_TICK_MS : LIMIT_STOP_GRACE_MS;
    uv_timer_start(&c->timer, on_stop_tick, tick_ms, tick_ms);
    if (!c->workers) end_for_stop(c);
}

/* The shutdown in linger_if_done() then fails, which closes the socket. */
void connection_end_output(struct connection *c)
{
    if (c->workers) uv_shutdown(&c->early_shutdown, stream_of(c), NULL);
}

bool connection_is_receiving(const struct connection *c)
{
    return is_midway(c);
}

void connection_pause_input(struct connection *c)
{
    if (c->stopping) return;
    c->paused = true;
    uv_read_stop(stream_of(c));
    uv_timer_start(&c->timer, on_tick, PAUSED_TICK_MS, uv_timer_get_repeat(&c->timer));
}

void connection_resume_input(struct connection *c)
{
    c->wants_input = true;
    uv_async_send(&c->wake);
}

void connection_request_end(struct connection *c)
{
    c->wants_end = true;
    uv_async_send(&c->wake);
}

void connection_expect_end(struct connection *c)
{
    c->impatient = true;
}
