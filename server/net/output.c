#include "server/net/output.h"

#include <stdlib.h>

#include "proto/wire/message.h"
#include "server/net/limits.h"

enum { ROOMY_OUTPUT_COUNT = 256, MAX_OUTPUT_COUNT = 4096 };

struct output {
    uv_write_t write;
    struct output *next;
    uint8_t *bytes;
    size_t size_bytes; /* Before it is encrypted. */
};

/* A failed write ends nothing: what the peer sent before it went away has yet to be read. */
static void on_written(uv_write_t *write, int status)
{
    (void)status;
    struct connection *c = write->data;
    struct output *output = (struct output *)write;
    uv_mutex_lock(&c->mutex);
    c->output_bytes -= output->size_bytes;
    c->output_count--;
    uv_cond_broadcast(&c->room);
    uv_mutex_unlock(&c->mutex);
    free(output->bytes);
    free(output);
}

static void write_output(struct connection *c, struct output *output)
{
    size_t size_bytes = output->size_bytes;
    int rc = 0;
    if (c->tls) {
        uint8_t *plain = output->bytes;
        struct heapwire_error ignored;
        rc = tls_server_write(c->tls, plain, output->size_bytes, &output->bytes, &size_bytes, &ignored);
        free(plain);
        if (rc < 0) connection_request_end(c);
    }
    uv_buf_t buffer = uv_buf_init((char *)output->bytes, (unsigned)size_bytes);
    output->write.data = c;
    if (rc == 0) rc = uv_write(&output->write, (uv_stream_t *)&c->socket, &buffer, 1, on_written);
    if (rc < 0) on_written(&output->write, rc);
}

void output_write_for_tls(struct connection *c)
{
    if (!tls_server_has_output(c->tls)) return;
    struct output *output = calloc(1, sizeof *output);
    if (!output) return;
    uv_mutex_lock(&c->mutex);
    c->output_count++;
    uv_mutex_unlock(&c->mutex);
    write_output(c, output);
}

void output_write_unsent(struct connection *c)
{
    uv_mutex_lock(&c->mutex);
    struct output *output = c->unsent;
    c->unsent = NULL;
    c->unsent_end = &c->unsent;
    uv_mutex_unlock(&c->mutex);
    while (output) {
        struct output *next = output->next;
        write_output(c, output);
        output = next;
    }
}

int connection_post(struct connection *c, const ProtobufCMessage *message, struct heapwire_error *err)
{
    struct output *output = calloc(1, sizeof *output);
    if (!output) return error_no_memory(err);
    int rc = message_pack(message, WIRE_MAX_MESSAGE_BYTES, &output->bytes, &output->size_bytes, err);
    uv_mutex_lock(&c->mutex);
    if (rc == 0 && c->output_count >= MAX_OUTPUT_COUNT)
        rc = error_set(err, HEAPWIRE_ELIMIT, "%d messages to the peer are unread", MAX_OUTPUT_COUNT);
    if (rc == 0) {
        *c->unsent_end = output;
        c->unsent_end = &output->next;
        c->output_bytes += output->size_bytes;
        c->output_count++;
    }
    uv_mutex_unlock(&c->mutex);
    if (rc < 0) {
        free(output->bytes);
        free(output);
        return rc;
    }
    uv_async_send(&c->wake);
    return 0;
}

void connection_await_room(struct connection *c)
{
    uv_mutex_lock(&c->mutex);
    while (!c->ended && (c->output_bytes >= LIMIT_OUTPUT_BYTES || c->output_count >= ROOMY_OUTPUT_COUNT))
        uv_cond_wait(&c->room, &c->mutex);
    uv_mutex_unlock(&c->mutex);
}
