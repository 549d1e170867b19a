#include "proto/tls/blocking/tls_stream.h"

#include <stdlib.h>

void *tls_calloc(size_t count, size_t size_bytes)
{
    return calloc(count, size_bytes);
}

void tls_free(void *block)
{
    free(block);
}

static ptrdiff_t send_all(void *stream, const void *bytes, size_t size_bytes)
{
    struct tls_stream *s = stream;
    s->socket_rc = s->write(s->socket, bytes, size_bytes, s->err);
    return s->socket_rc < 0 ? -1 : (ptrdiff_t)size_bytes;
}

static ptrdiff_t receive_some(void *stream, void *bytes, size_t room_bytes)
{
    struct tls_stream *s = stream;
    size_t count = 0;
    s->socket_rc = s->read_some(s->socket, bytes, room_bytes, &count, s->err);
    return s->socket_rc < 0 ? -1 : (ptrdiff_t)count;
}

static void begin_call(struct tls_stream *s, struct heapwire_error *err)
{
    s->err = err;
    s->socket_rc = 0;
}

static int fail(const struct tls_stream *s)
{
    if (s->socket_rc < 0) return s->socket_rc;
    return error_set(s->err, HEAPWIRE_EFAILED, "it closed the connection, or its bytes were changed on the way");
}

int tls_stream_encrypt(struct tls_stream *s, struct token token, const char *identity, uint8_t seed[TLS_SEED_BYTES],
                       struct heapwire_error *err)
{
    s->tls = tls_client_new(token, identity, seed, (struct tls_transport){send_all, receive_some, s});
    if (!s->tls) return error_no_memory(err);
    begin_call(s, err);
    const char *why;
    enum tls_state state = TLS_PENDING;
    while (state == TLS_PENDING) state = tls_client_negotiate(s->tls, &why);
    if (state == TLS_OPEN || s->socket_rc < 0) return s->socket_rc;
    return error_set(err, state == TLS_REFUSED ? HEAPWIRE_EUNAUTHORIZED : HEAPWIRE_EPROTO, "%s", why);
}

int tls_stream_write(struct tls_stream *s, const void *bytes, size_t size_bytes, struct heapwire_error *err)
{
    if (!s->tls) return s->write(s->socket, bytes, size_bytes, err);
    begin_call(s, err);
    for (size_t done = 0; done < size_bytes;) {
        ptrdiff_t count = tls_client_send(s->tls, (const char *)bytes + done, size_bytes - done);
        if (count < 0) return fail(s);
        done += (size_t)count;
    }
    return 0;
}

int tls_stream_read(struct tls_stream *s, void *bytes, size_t size_bytes, struct heapwire_error *err)
{
    begin_call(s, err);
    for (size_t done = 0; done < size_bytes;) {
        char *rest = (char *)bytes + done;
        ptrdiff_t count =
            s->tls ? tls_client_receive(s->tls, rest, size_bytes - done) : receive_some(s, rest, size_bytes - done);
        if (count < 0) return fail(s);
        done += (size_t)count;
    }
    return 0;
}

void tls_stream_release(struct tls_stream *s)
{
    tls_client_free(s->tls);
    s->tls = NULL;
}
