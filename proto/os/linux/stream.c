#include "proto/client/stream.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/os/clock.h"

enum { IDLE_MS = 50 };

static int fail(int cause, struct heapwire_error *err)
{
    return error_set(err, HEAPWIRE_EFAILED, "%s", strerror(cause));
}

static int wait_for(struct stream *s, short events, struct heapwire_error *err)
{
    for (;;) {
        struct pollfd watched = {.fd = s->socket, .events = events};
        int ready = poll(&watched, 1, s->on_idle || s->deadline_ms ? IDLE_MS : -1);
        if (ready > 0) return 0;
        if (ready < 0 && errno != EINTR) return fail(errno, err);
        if (s->deadline_ms && clock_now_ms() >= s->deadline_ms)
            return error_set(err, HEAPWIRE_EFAILED, "it did not answer in time");
        int rc = s->on_idle ? s->on_idle(s->idle_context, err) : 0;
        if (rc < 0) return rc;
    }
}

static void set_option(const struct stream *s, int level, int name, int value)
{
    setsockopt(s->socket, level, name, &value, sizeof value);
}

static int connect_to(struct stream *s, const struct addrinfo *target, struct heapwire_error *err)
{
    s->socket = socket(target->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (s->socket < 0) return fail(errno, err);
    set_option(s, IPPROTO_TCP, TCP_NODELAY, 1);
    /* A wait for a session can be silent for hours, so only probes can tell that the collector's machine is gone. */
    set_option(s, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(s, IPPROTO_TCP, TCP_KEEPIDLE, 10);
    set_option(s, IPPROTO_TCP, TCP_KEEPINTVL, 5);
    set_option(s, IPPROTO_TCP, TCP_KEEPCNT, 4);
    if (connect(s->socket, target->ai_addr, target->ai_addrlen) == 0) return 0;
    if (errno != EINPROGRESS) return fail(errno, err);
    int rc = wait_for(s, POLLOUT, err);
    if (rc < 0) return rc;
    int cause = 0;
    socklen_t cause_bytes = sizeof cause;
    if (getsockopt(s->socket, SOL_SOCKET, SO_ERROR, &cause, &cause_bytes) < 0) cause = errno;
    return cause ? fail(cause, err) : 0;
}

void stream_set_timeout(struct stream *s, unsigned timeout_ms)
{
    s->deadline_ms = timeout_ms ? clock_now_ms() + timeout_ms : 0;
}

int stream_connect(struct stream *s, const struct address *address, struct heapwire_error *err)
{
    char port[8];
    snprintf(port, sizeof port, "%u", (unsigned)address->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *targets;
    int rc = getaddrinfo(address->host, port, &hints, &targets);
    if (rc != 0) return error_set(err, HEAPWIRE_EFAILED, "%s", gai_strerror(rc));
    for (const struct addrinfo *target = targets; target; target = target->ai_next) {
        rc = connect_to(s, target, err);
        if (rc == 0) break;
        stream_close(s);
    }
    freeaddrinfo(targets);
    return rc;
}

/* Follows a send or receive that failed. */
static int wait_to_retry(struct stream *s, short events, struct heapwire_error *err)
{
    return errno == EAGAIN || errno == EINTR ? wait_for(s, events, err) : fail(errno, err);
}

int stream_write(struct stream *s, const uint8_t *bytes, size_t size_bytes, struct heapwire_error *err)
{
    for (size_t done = 0; done < size_bytes;) {
        ssize_t count = send(s->socket, bytes + done, size_bytes - done, MSG_NOSIGNAL);
        if (count >= 0) done += (size_t)count;
        if (count < 0 && wait_to_retry(s, POLLOUT, err) < 0) return err->code;
    }
    return 0;
}

int stream_read(struct stream *s, uint8_t *bytes, size_t size_bytes, struct heapwire_error *err)
{
    for (size_t done = 0; done < size_bytes;) {
        ssize_t count = recv(s->socket, bytes + done, size_bytes - done, 0);
        if (count == 0) return error_set(err, HEAPWIRE_EFAILED, "it closed the connection");
        if (count > 0) done += (size_t)count;
        if (count < 0 && wait_to_retry(s, POLLIN, err) < 0) return err->code;
    }
    return 0;
}

void stream_close(struct stream *s)
{
    if (s->socket >= 0) close(s->socket);
    s->socket = -1;
}
