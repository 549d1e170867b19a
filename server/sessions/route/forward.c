#include "server/sessions/route/forward.h"

#include "proto/client/client.h"

struct relay {
    struct job *job;
    const struct query_sink *sink;
    bool has_sent, given_up;
};

static int on_idle(void *context, struct heapwire_error *err)
{
    struct relay *relay = context;
    int rc = relay->job->waiting(relay->job->sink.context, NULL, err);
    relay->given_up = rc < 0;
    return rc;
}

static int on_page(void *context, const Heapwire__Response *page, struct heapwire_error *err)
{
    struct relay *relay = context;
    /* A collector sends progress on pages of its own. */
    if (page->progress) {
        int rc = on_idle(relay, err);
        return rc < 0 ? rc : relay->sink->progress(relay->sink->context, page->progress, err);
    }
    Heapwire__Response copy = *page;
    relay->has_sent = true;
    return sink_send(relay->sink, &copy, err);
}

int forward_request(struct job *job, const struct contact *contact, unsigned patience_ms,
                    const Heapwire__Request *request, const struct query_sink *sink, struct heapwire_error *err)
{
    struct relay relay = {.job = job, .sink = sink};
    struct client_options options = {.address = contact->address,
                                     .token = contact->token,
                                     .forwarded = true,
                                     .hello_timeout_ms = patience_ms,
                                     .on_idle = on_idle,
                                     .idle_context = &relay};
    struct client *client;
    int rc = client_connect(&options, &client, err);
    if (rc < 0) return relay.given_up ? rc : FORWARD_UNREACHABLE;
    Heapwire__Request copy = *request;
    rc = client_stream(client, &copy, on_page, &relay, err);
    bool is_refused = rc == HEAPWIRE_EUNAUTHORIZED;
    if (rc < 0 && (is_refused || client_is_cut_off(client)) && !relay.has_sent && !relay.given_up)
        rc = FORWARD_UNREACHABLE;
    client_close(client);
    return rc;
}
