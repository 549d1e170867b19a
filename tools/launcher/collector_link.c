#include "tools/launcher/collector_link.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tools/launcher/linux/attach/network.h"
#include "tools/launcher/linux/attach/waiting.h"

enum {
    POLL_MS = 50,
    PATIENCE_MS = 30000,
    IMPATIENCE_MS = 1000, /* A second Ctrl-C counts only once the wait is noticeable. */
};

static int fail(struct heapwire_error *err)
{
    return error_set(err, HEAPWIRE_EFAILED, "%s", strerror(errno));
}

static int await(const struct collector_link *c, short events, struct heapwire_error *err)
{
    for (int waited_ms = 0; waited_ms < PATIENCE_MS; waited_ms += POLL_MS) {
        if (poll(&(struct pollfd){.fd = c->fd, .events = events}, 1, POLL_MS) > 0) return 0;
        if (waiting_now_ns() - c->opened_ns >= IMPATIENCE_MS * WAITING_MS && waiting_pause(0))
            return error_set(err, HEAPWIRE_EFAILED, "interrupted");
    }
    return error_set(err, HEAPWIRE_EFAILED, "it has not answered for %d s", PATIENCE_MS / 1000);
}

static int send_all(void *link, const void *bytes, size_t size_bytes, struct heapwire_error *err)
{
    const struct collector_link *c = link;
    for (size_t done = 0; done < size_bytes;) {
        TRY(await(c, POLLOUT, err));
        ssize_t count = send(c->fd, (const char *)bytes + done, size_bytes - done, MSG_NOSIGNAL);
        if (count < 0 && errno != EAGAIN) return fail(err);
        if (count > 0) done += (size_t)count;
    }
    return 0;
}

static int receive_some(void *link, void *out, size_t room_bytes, size_t *count, struct heapwire_error *err)
{
    const struct collector_link *c = link;
    ssize_t got;
    do {
        TRY(await(c, POLLIN, err));
        got = recv(c->fd, out, room_bytes, 0);
    } while (got < 0 && errno == EAGAIN);
    if (got < 0) return fail(err);
    *count += (size_t)got;
    return got ? 0 : error_set(err, HEAPWIRE_EFAILED, "it has closed the connection");
}

/* glibc 2.17 has no getrandom(), and a kernel of its time lacks the system call. */
static bool get_random(void *out, size_t size_bytes)
{
    if (syscall(SYS_getrandom, out, size_bytes, 0) == (long)size_bytes) return true;
    int device = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    if (device < 0) return false;
    bool is_read = read(device, out, size_bytes) == (ssize_t)size_bytes;
    close(device);
    return is_read;
}

int collector_link_open(const char *collector, struct collector_link *out, struct heapwire_error *err)
{
    *out = (struct collector_link){{send_all, receive_some, get_random}, -1, waiting_now_ns()};
    struct network_route route;
    TRY(network_find_route(collector, &route, err));
    out->fd = socket(route.address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (out->fd < 0) return fail(err);
    bool has_begun =
        connect(out->fd, (struct sockaddr *)&route.address, route.address_bytes) == 0 || errno == EINPROGRESS;
    return has_begun ? 0 : fail(err);
}

void collector_link_close(struct collector_link *c)
{
    if (c->fd >= 0) close(c->fd);
}
