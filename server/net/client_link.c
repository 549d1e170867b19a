/* client_link.c: gives each of a client's requests a thread, and carries the pages of its answer back. */
#include <stdlib.h>

#include "proto/os/clock.h"
#include "proto/os/socket.h"
#include "proto/wire/message.h"
#include "server/net/endpoint.h"
#include "server/net/limits.h"
#include "server/net/roles.h"
#include "server/sessions/requests/requests.h"

enum { PROGRESS_INTERVAL_MS = 250 };

struct client_link {
    struct connection *connection;
    bool forwarded, is_from_group;
    atomic_uint request_count;
};

struct task {
    struct client_link *link;
    Heapwire__Request *request;
    uint64_t deadline_ms; /* Only its own work counts: not a slow reader, nor waiting for a title. */
    uint64_t next_progress_ms;
    bool counted; /* Against the limits on requests. */
};

static int post_error(struct connection *c, uint64_t id, struct heapwire_error *err)
{
    Heapwire__Error error = message_make_error(err);
    Heapwire__Response page = HEAPWIRE__RESPONSE__INIT;
    page.id = id;
    page.last = true;
    page.error = &error;
    struct heapwire_error ignored;
    return connection_post(c, &page.base, &ignored);
}

/* Comes before the last page, after which the client may rightly send another request. */
static void uncount(struct task *task)
{
    if (!task->counted) return;
    task->counted = false;
    task->link->request_count--;
    task->link->connection->hub->request_count--;
}

static int check_still_wanted(const struct task *task, struct heapwire_error *err)
{
    const struct connection *c = task->link->connection;
    if (c->ended) return error_set(err, HEAPWIRE_EFAILED, "the connection has ended");
    if (clock_now_ms() <= task->deadline_ms) return 0;
    return error_set(err, HEAPWIRE_ELIMIT, "the query ran past the limit of %g s; select a narrower range",
                     c->hub->query_ms / 1000.0);
}

static int send_page(void *context, Heapwire__Response *page, struct heapwire_error *err)
{
    struct task *task = context;
    struct connection *c = task->link->connection;
    uint64_t before_ms = clock_now_ms();
    connection_await_room(c);
    task->deadline_ms += clock_now_ms() - before_ms;
    int rc = page->last && !c->ended ? 0 : check_still_wanted(task, err);
    if (rc < 0) return rc;
    if (page->last) uncount(task);
    page->id = task->request->id;
    return connection_post(c, &page->base, err);
}

static int send_progress(void *context, const Heapwire__Progress *progress, struct heapwire_error *err)
{
    struct task *task = context;
    uint64_t now_ms = clock_now_ms();
    if (!progress || now_ms < task->next_progress_ms) return check_still_wanted(task, err);
    task->next_progress_ms = now_ms + PROGRESS_INTERVAL_MS;
    Heapwire__Response page = HEAPWIRE__RESPONSE__INIT;
    page.progress = (Heapwire__Progress *)progress;
    return send_page(task, &page, err);
}

static int waiting(void *context, const char *activity, struct heapwire_error *err)
{
    struct task *task = context;
    const struct hub *hub = task->link->connection->hub;
    if (hub->stopping) return error_set(err, HEAPWIRE_EFAILED, "the collector is stopping");
    task->deadline_ms = clock_now_ms() + hub->query_ms;
    Heapwire__Progress progress = HEAPWIRE__PROGRESS__INIT;
    progress.activity = (char *)activity;
    return send_progress(task, activity ? &progress : NULL, err);
}

static void free_task(struct task *task)
{
    uncount(task);
    heapwire__request__free_unpacked(task->request, NULL);
    free(task);
}

static void run_task(void *argument)
{
    struct task *task = argument;
    struct connection *c = task->link->connection;
    struct job job = {.registry = c->hub->registry,
                      .forwarded = task->link->forwarded,
                      .is_from_group = task->link->is_from_group,
                      .sink = {send_page, send_progress, task},
                      .waiting = waiting};
    struct heapwire_error err;
    int rc = requests_answer(&job, task->request, &err);
    /* A stopping collector just hangs up on another one, which then reads the file itself. */
    if (rc < 0 && !c->ended && !(job.forwarded && c->hub->stopping)) {
        log_line(&job.registry->log, "a request from %s failed: %s", c->peer_address, err.message);
        connection_await_room(c);
        uncount(task);
        if (post_error(c, task->request->id, &err) < 0) connection_request_end(c);
    }
    free_task(task);
}

/* Takes the request over on success. */
static int start_task(struct client_link *link, Heapwire__Request *request, struct heapwire_error *err)
{
    struct hub *hub = link->connection->hub;
    if (link->request_count >= LIMIT_REQUESTS_PER_CONNECTION)
        return error_set(err, HEAPWIRE_ELIMIT, "a connection may have at most %d requests in flight",
                         LIMIT_REQUESTS_PER_CONNECTION);
    if (hub->request_count >= LIMIT_REQUESTS)
        return error_set(err, HEAPWIRE_ELIMIT, "the collector is at its limit of %d running requests", LIMIT_REQUESTS);
    struct task *task = malloc(sizeof *task);
    if (!task) return error_no_memory(err);
    uint64_t now_ms = clock_now_ms();
    *task = (struct task){link, request, now_ms + hub->query_ms, now_ms + PROGRESS_INTERVAL_MS, true};
    link->request_count++;
    hub->request_count++;
    int rc = connection_add_worker(link->connection, run_task, task, err);
    if (rc < 0) {
        uncount(task);
        free(task);
    }
    return rc;
}

static void on_message(void *state, struct raw_message *message)
{
    struct client_link *link = state;
    struct connection *c = link->connection;
    struct heapwire_error err;
    Heapwire__Request *request = heapwire__request__unpack(NULL, message->size_bytes, message->bytes);
    if (!request) {
        error_format(&err, HEAPWIRE_EPROTO, "a request of %zu bytes is malformed", message->size_bytes);
        connection_end(c, CONNECTION_REFUSED, &err);
    } else if (start_task(link, request, &err) < 0) {
        log_line(&c->hub->registry->log, "a request from %s failed: %s", c->peer_address, err.message);
        if (post_error(c, request->id, &err) < 0) connection_end(c, CONNECTION_REFUSED, &err);
        heapwire__request__free_unpacked(request, NULL);
    }
    free(message);
}

static void on_end(void *state, enum connection_end how, struct heapwire_error *reason)
{
    struct client_link *link = state;
    struct connection *c = link->connection;
    if (reason && !(how == CONNECTION_STOPPED && link->forwarded)) post_error(c, 0, reason);
    /* Wakes its requests that wait, so that they see the end. */
    registry_lock(c->hub->registry);
    registry_unlock_changed(c->hub->registry);
}

static const struct connection_role client_role = {PEER_CLIENT, WIRE_MAX_REQUEST_BYTES, on_message, on_end, free, NULL};

int client_link_open(struct connection *c, bool forwarded, struct heapwire_error *err)
{
    struct client_link *link = calloc(1, sizeof *link);
    if (!link) return error_no_memory(err);
    link->connection = c;
    link->forwarded = forwarded;
    link->is_from_group = forwarded && socket_check_owner(endpoint_socket(&c->socket), &(struct heapwire_error){0}) < 0;
    connection_set_role(c, &client_role, link);
    log_line(&c->hub->registry->log, "%s connected from %s", forwarded ? "a client of this store" : "a client",
             c->peer_address);
    return 0;
}
