#include "tools/viewer/server/loopback.h"

#include <string.h>

#include "proto/base/text.h"
#include "proto/os/socket.h"

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Returns the size of *out, or 0 if the host is not loopback. */
static size_t resolve(const struct address *address, union socket_address *out)
{
    const char *host = strcasecmp(address->host, "localhost") == 0 ? "127.0.0.1" : address->host;
    if (uv_ip4_addr(host, address->port, &out->v4) == 0)
        return ntohl(out->v4.sin_addr.s_addr) >> 24 == 127 ? sizeof out->v4 : 0;
    if (strchr(host, '%') || uv_ip6_addr(host, address->port, &out->v6) < 0) return 0;
    return IN6_IS_ADDR_LOOPBACK(&out->v6.sin6_addr) ? sizeof out->v6 : 0;
}

int loopback_listen(struct address *address, uv_os_sock_t *listener, struct heapwire_error *err)
{
    char text[ADDRESS_TEXT_BYTES];
    union socket_address bound;
    size_t size_bytes = resolve(address, &bound);
    if (!size_bytes)
        return error_set(err, HEAPWIRE_EINVALID,
                         "the viewer listens only on loopback, not on %s: from another machine, run "
                         "'heapwire view --collector HOST:PORT' there",
                         address_format(text, address));
    if (socket_listen(&bound.any, size_bytes, listener, err) < 0)
        return error_set(err, HEAPWIRE_EFAILED, "cannot listen on %s: %s", address_format(text, address), err->message);
    address->port = ntohs(bound.any.sa_family == AF_INET ? bound.v4.sin_port : bound.v6.sin6_port);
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
