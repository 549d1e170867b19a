/* The connection to the collector.
 *
 * The sender's thread has a table of descriptors of its own. The title then cannot close or replace the socket, its
 * children do not inherit it, and the title's own descriptors are numbered as they are without the agent. Before Linux
 * 5.9 the table is shared, so the socket moves to a high number and is identified anew before each use. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/linux/linux.h"

enum { CLOSE_AFTER_UNSHARING = 2, HIGH_DESCRIPTOR = 900 };

static bool isolated;
static int connection = -1;
static struct stat identity;

void linux_isolate_descriptors(void)
{
    isolated = syscall(SYS_close_range, 0U, ~0U, CLOSE_AFTER_UNSHARING) == 0;
}

bool linux_descriptors_are_isolated(void)
{
    return isolated;
}

static bool is_still_ours(void)
{
    struct stat now;
    if (connection < 0 || isolated) return connection >= 0;
    if (fstat(connection, &now) < 0 || now.st_dev != identity.st_dev || now.st_ino != identity.st_ino) connection = -1;
    return connection >= 0;
}

void platform_disconnect(void)
{
    if (is_still_ours()) syscall(SYS_close, connection);
    connection = -1;
}

void linux_forget_socket(void)
{
    if (!isolated) platform_disconnect();
    connection = -1;
}

static bool await(short event, unsigned timeout_ms)
{
    return poll(&(struct pollfd){.fd = connection, .events = event}, 1, (int)timeout_ms) > 0;
}

/* A port that nothing listens on can be picked as the local one too, and TCP then joins the socket to itself. */
static bool is_talking_to_itself(void)
{
    struct sockaddr_storage near = {0}, far = {0};
    getsockname(connection, (struct sockaddr *)&near, &(socklen_t){sizeof near});
    getpeername(connection, (struct sockaddr *)&far, &(socklen_t){sizeof far});
    return memcmp(&near, &far, sizeof near) == 0;
}

/* Returns 0 or an errno value. */
static int connect_to(const struct sockaddr *address, socklen_t address_bytes, unsigned timeout_ms)
{
    connection = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connection < 0) return errno;
    int high = isolated ? -1 : fcntl(connection, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
    if (high >= 0) {
        close(connection);
        connection = high;
    }
    fstat(connection, &identity);
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

    int error = connect(connection, address, address_bytes) == 0 ? 0 : errno;
    if (error == EINPROGRESS) {
        error = ETIMEDOUT;
        if (await(POLLOUT, timeout_ms))
            getsockopt(connection, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    }
    if (!error && is_talking_to_itself()) error = ECONNREFUSED;
    if (error) platform_disconnect();
    return error;
}

const char *platform_connect(const char *host, uint16_t port, unsigned timeout_ms)
{
    /* getaddrinfo() would give this thread an arena in the title's allocator, so plain addresses go around it. */
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    int error = EHOSTUNREACH;
    if (inet_pton(AF_INET, host, &v4.sin_addr) == 1) {
        error = connect_to((struct sockaddr *)&v4, sizeof v4, timeout_ms);
    } else if (inet_pton(AF_INET6, host, &v6.sin6_addr) == 1) {
        error = connect_to((struct sockaddr *)&v6, sizeof v6, timeout_ms);
    } else {
        struct addrinfo *found;
        int status = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
        if (status != 0) return gai_strerror(status);
        for (struct addrinfo *each = found; each && error; each = each->ai_next) {
            if (each->ai_family == AF_INET) ((struct sockaddr_in *)each->ai_addr)->sin_port = htons(port);
            if (each->ai_family == AF_INET6) ((struct sockaddr_in6 *)each->ai_addr)->sin6_port = htons(port);
            error = connect_to(each->ai_addr, each->ai_addrlen, timeout_ms);
        }
        freeaddrinfo(found);
    }
    return error ? strerror(error) : NULL;
}

ptrdiff_t platform_send(const void *bytes, size_t size_bytes, unsigned timeout_ms)
{
    if (!is_still_ours()) return -1;
    ssize_t count = send(connection, bytes, size_bytes, MSG_NOSIGNAL);
    if (count >= 0 || (errno != EAGAIN && errno != EINTR)) return count;
    await(POLLOUT, timeout_ms);
    return 0;
}

ptrdiff_t platform_receive(void *bytes, size_t size_bytes, unsigned timeout_ms)
{
    if (timeout_ms && is_still_ours()) await(POLLIN, timeout_ms);
    if (!is_still_ours()) return -1;
    ssize_t count = recv(connection, bytes, size_bytes, 0);
    if (count > 0) return count;
    return count < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
}

size_t platform_bytes_in_flight(void)
{
    int size_bytes = 0;
    return is_still_ours() && ioctl(connection, SIOCOUTQ, &size_bytes) == 0 ? (size_t)size_bytes : 0;
}
