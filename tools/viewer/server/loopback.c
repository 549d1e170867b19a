#include "tools/viewer/server/loopback.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/base/text.h"

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Returns the size of *out, or 0 if the host is not loopback. */
static socklen_t resolve(const struct address *address, union socket_address *out)
{
    const char *host = strcasecmp(address->host, "localhost") == 0 ? "127.0.0.1" : address->host;
    out->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(address->port)};
    if (inet_pton(AF_INET, host, &out->v4.sin_addr) == 1)
        return ntohl(out->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ? sizeof out->v4 : 0;
    out->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(address->port)};
    if (inet_pton(AF_INET6, host, &out->v6.sin6_addr) != 1) return 0;
    return IN6_IS_ADDR_LOOPBACK(&out->v6.sin6_addr) ? sizeof out->v6 : 0;
}

int loopback_listen(struct address *address, int *listener, struct heapwire_error *err)
{
    char text[ADDRESS_TEXT_BYTES];
    union socket_address bound;
    socklen_t size_bytes = resolve(address, &bound);
    if (!size_bytes)
        return error_set(err, HEAPWIRE_EINVALID,
                         "the viewer listens only on loopback, not on %s: from another machine, run "
                         "'heapwire view --collector HOST:PORT' there",
                         address_format(text, address));
    int on = 1, fd = socket(bound.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        bind(fd, &bound.any, size_bytes) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &bound.any, &size_bytes) < 0) {
        int cause = errno;
        if (fd >= 0) close(fd);
        return error_set(err, HEAPWIRE_EFAILED, "cannot listen on %s: %s", address_format(text, address),
                         strerror(cause));
    }
    address->port = ntohs(bound.any.sa_family == AF_INET ? bound.v4.sin_port : bound.v6.sin6_port);
    *listener = fd;
    return 0;
}

bool loopback_admits(const char *host, const char *origin)
{
    static const char scheme[] = "http://";
    struct address address;
    union socket_address unused;
    struct heapwire_error ignored;
    if (!host || *host == ':' || address_parse(host, &address, &ignored) < 0 || !resolve(&address, &unused))
        return false;
    return !origin || (text_starts_with(origin, scheme) && strcasecmp(origin + strlen(scheme), host) == 0);
}
