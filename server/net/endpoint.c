#include "server/net/endpoint.h"

#include <stdio.h>
#include <string.h>

#include "proto/base/loopback.h"

int endpoint_resolve(uv_loop_t *loop, const char *text, struct sockaddr_storage *out, struct heapwire_error *err)
{
    struct address address;
    int rc = address_parse(text, &address, err);
    if (rc < 0) return rc;
    char port[8];
    snprintf(port, sizeof port, "%u", (unsigned)address.port);
    uv_getaddrinfo_t request;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    rc = uv_getaddrinfo(loop, &request, NULL, address.host, port, &hints);
    if (rc < 0) return error_set(err, HEAPWIRE_EFAILED, "cannot listen on %s: %s", text, uv_strerror(rc));
    const struct addrinfo *chosen = request.addrinfo;
    for (const struct addrinfo *found = chosen; found && chosen->ai_family != AF_INET; found = found->ai_next)
        if (found->ai_family == AF_INET) chosen = found;
    memset(out, 0, sizeof *out);
    if (chosen) memcpy(out, chosen->ai_addr, chosen->ai_addrlen);
    uv_freeaddrinfo(request.addrinfo);
    return 0;
}

static struct address address_of(const struct sockaddr_storage *storage)
{
    struct address address = {.host = "unknown"};
    if (storage->ss_family == AF_INET) {
        struct sockaddr_in v4;
        memcpy(&v4, storage, sizeof v4);
        uv_ip4_name(&v4, address.host, sizeof address.host);
        address.port = ntohs(v4.sin_port);
    } else if (storage->ss_family == AF_INET6) {
        struct sockaddr_in6 v6;
        memcpy(&v6, storage, sizeof v6);
        uv_ip6_name(&v6, address.host, sizeof address.host);
        address.port = ntohs(v6.sin6_port);
    }
    return address;
}

bool endpoint_is_loopback(const struct sockaddr_storage *address)
{
    return loopback_has(address->ss_family == AF_INET6, address);
}

bool endpoint_peer_is_loopback(const uv_tcp_t *socket)
{
    struct sockaddr_storage storage = {0};
    uv_tcp_getpeername(socket, (struct sockaddr *)&storage, &(int){sizeof storage});
    return endpoint_is_loopback(&storage);
}

void endpoint_name_peer(const uv_tcp_t *socket, char text[ADDRESS_TEXT_BYTES])
{
    struct sockaddr_storage storage = {0};
    int size_bytes = sizeof storage;
    uv_tcp_getpeername(socket, (struct sockaddr *)&storage, &size_bytes);
    struct address address = address_of(&storage);
    address_format(text, &address);
}

uv_os_sock_t endpoint_socket(const uv_tcp_t *socket)
{
    uv_os_fd_t descriptor;
    return uv_fileno((const uv_handle_t *)socket, &descriptor) == 0 ? (uv_os_sock_t)descriptor : (uv_os_sock_t)-1;
}

void endpoint_name_listener(const uv_tcp_t *socket, char bound[ADDRESS_TEXT_BYTES], char reachable[ADDRESS_TEXT_BYTES])
{
    struct sockaddr_storage storage = {0};
    int size_bytes = sizeof storage;
    uv_tcp_getsockname(socket, (struct sockaddr *)&storage, &size_bytes);
    struct address address = address_of(&storage);
    address_format(bound, &address);
    /* libuv's IPv6 wildcard takes IPv4 too. */
    if (strcmp(address.host, "0.0.0.0") == 0 || strcmp(address.host, "::") == 0)
        snprintf(address.host, sizeof address.host, "127.0.0.1");
    address_format(reachable, &address);
}
