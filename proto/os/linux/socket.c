#include "proto/os/socket.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/os/linux/account.h"

int socket_listen(struct sockaddr *address, size_t address_bytes, uv_os_sock_t *out, struct heapwire_error *err)
{
    socklen_t size_bytes = (socklen_t)address_bytes;
    int fd = *out = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, address, size_bytes) == 0 && listen(fd, SOMAXCONN) == 0 && getsockname(fd, address, &size_bytes) == 0)
        return 0;
    int rc = error_set(err, HEAPWIRE_EFAILED, "%s", strerror(errno));
    if (fd >= 0) close(fd);
    return rc;
}

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static void split_address(const union socket_address *address, uint32_t host[4], uint16_t *port)
{
    if (address->any.sa_family == AF_INET) {
        host[0] = address->v4.sin_addr.s_addr;
        *port = address->v4.sin_port;
    } else {
        memcpy(host, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
        *port = address->v6.sin6_port;
    }
}

/* Returns 0 or an errno. The kernel finds the other end whichever family it has, so mapped addresses need no care. */
static int describe_other_end(int connection, struct inet_diag_msg *out)
{
    union socket_address own = {0}, other = {0};
    if (getsockname(connection, &own.any, &(socklen_t){sizeof own}) < 0 ||
        getpeername(connection, &other.any, &(socklen_t){sizeof other}) < 0)
        return errno;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        .header = {.nlmsg_len = sizeof request, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
        .body = {.sdiag_family = (uint8_t)other.any.sa_family,
                 .sdiag_protocol = IPPROTO_TCP,
                 .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    split_address(&other, request.body.id.idiag_src, &request.body.id.idiag_sport);
    split_address(&own, request.body.id.idiag_dst, &request.body.id.idiag_dport);

    struct {
        struct nlmsghdr header;
        union {
            struct inet_diag_msg found;
            struct nlmsgerr failure;
        };
    } reply = {0};
    int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    if (kernel < 0) return errno;
    /* The reply is there when send() returns. */
    int cause = send(kernel, &request, sizeof request, 0) < 0 || recv(kernel, &reply, sizeof reply, 0) < 0 ? errno : 0;
    close(kernel);
    if (cause) return cause;
    if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) return reply.failure.error ? -reply.failure.error : EPROTO;
    *out = reply.found;
    return 0;
}

int socket_check_owner(uv_os_sock_t connection, struct heapwire_error *err)
{
    struct inet_diag_msg other = {0};
    int cause = describe_other_end(connection, &other);
    /* A socket that has been closed has no inode, and passes for root's. Once it is gone, the kernel answers with any
     * listener that has its port. */
    if (!cause && (!other.idiag_inode || other.idiag_state == TCP_LISTEN)) cause = ENOTCONN;
    if (cause)
        return error_set(err, HEAPWIRE_EUNAUTHORIZED, "the system does not tell whose connection this is (%s)",
                         strerror(cause));
    if (account_user_is_ambiguous(other.idiag_uid))
        return error_set(err, HEAPWIRE_EUNAUTHORIZED,
                         "this connection comes from user %u, which may be any account that the owner's user "
                         "namespace does not map",
                         other.idiag_uid);
    if (other.idiag_uid == geteuid() || other.idiag_uid == 0) return 0;
    return error_set(err, HEAPWIRE_EUNAUTHORIZED, "the owner is user %u and this connection comes from user %u",
                     geteuid(), other.idiag_uid);
}

bool socket_is_closed(uv_os_sock_t connection)
{
    return poll(&(struct pollfd){.fd = connection, .events = POLLRDHUP}, 1, 0) > 0;
}

bool socket_watch_host(uv_os_sock_t connection, unsigned limit_ms)
{
    enum { PROBE_S = 1 };
    return setsockopt(connection, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int)) == 0 &&
           setsockopt(connection, IPPROTO_TCP, TCP_KEEPIDLE, &(int){PROBE_S}, sizeof(int)) == 0 &&
           setsockopt(connection, IPPROTO_TCP, TCP_KEEPINTVL, &(int){PROBE_S}, sizeof(int)) == 0 &&
           setsockopt(connection, IPPROTO_TCP, TCP_USER_TIMEOUT, &limit_ms, sizeof limit_ms) == 0;
}
