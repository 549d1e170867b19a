#include "tools/viewer/server/relay.h"

#include <stdlib.h>
#include <string.h>

#include "proto/wire/message.h"
#include "proto/wire/wire.h"
#include "tools/analysis/base/memory.h"

struct relay {
    uv_os_sock_t browser_socket;
    struct client *client;
    struct heapwire_error err; /* Has a code once something has failed. */
    uint8_t *page;
    size_t page_bytes, read_bytes;
    bool has_last_page;
};

struct relay *relay_open(const struct upstream *upstream, uv_os_sock_t browser_socket, const uint8_t *question,
                         size_t question_bytes)
{
    struct relay *r = memory_zeroed(1, sizeof *r);
    r->browser_socket = browser_socket;
    Heapwire__Request *request = heapwire__request__unpack(NULL, question_bytes, question);
    if (upstream_check(upstream, request, &r->err) == 0 &&
        upstream_connect(upstream, &r->browser_socket, &r->client, &r->err) == 0)
        client_send(r->client, request, &r->err);
    heapwire__request__free_unpacked(request, NULL);
    return r;
}

static int keep_page(struct relay *r, const Heapwire__Response *page, struct heapwire_error *err)
{
    r->has_last_page = page->last;
    return message_pack(&page->base, WIRE_MAX_MESSAGE_BYTES, &r->page, &r->page_bytes, err);
}

static void take_next_page(struct relay *r)
{
    free(r->page);
    r->page = NULL;
    r->page_bytes = r->read_bytes = 0;
    Heapwire__Response *page = NULL;
    if (!r->err.code && client_receive(r->client, &page, &r->err) == 0) keep_page(r, page, &r->err);
    heapwire__response__free_unpacked(page, NULL);
    if (!r->err.code) return;

    Heapwire__Error error = message_make_error(&r->err);
    Heapwire__Response failure = HEAPWIRE__RESPONSE__INIT;
    failure.last = true;
    failure.error = &error;
    keep_page(r, &failure, &(struct heapwire_error){0});
}

size_t relay_read(struct relay *r, void *buffer, size_t capacity)
{
    if (r->read_bytes == r->page_bytes && !r->has_last_page) take_next_page(r);
    size_t size_bytes = r->page_bytes - r->read_bytes < capacity ? r->page_bytes - r->read_bytes : capacity;
    if (size_bytes) memcpy(buffer, r->page + r->read_bytes, size_bytes);
    r->read_bytes += size_bytes;
    return size_bytes;
}

void relay_close(struct relay *r)
{
    client_close(r->client);
    free(r->page);
    free(r);
}
