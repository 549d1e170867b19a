#include "agent/linux/io/connection.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/base/clock.h"
#include "agent/base/warning.h"
#include "agent/linux/io/socket.h"
#include "agent/linux/os/filters.h"
#include "agent/linux/os/processor.h"

enum { MAX_ADDRESSES = 8 };

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static struct {
    union address addresses[MAX_ADDRESSES];
    size_t count;
    const char *failure; /* Why there are none. */
    bool is_final;       /* The name is not to be looked up again. */
} collector = {.failure = "the title's seccomp filter rules out looking up its name"};

static struct attempt {
    const struct settings *settings;
    size_t index; /* Of the address. */
    uint64_t timeout_ns, deadline_os_ns;
    int error; /* EINPROGRESS while that address is being tried. */
    bool has_old_socket, has_tried;
} attempt;

static const char *home_network;

void connection_note_home_network(const char *name)
{
    static char copy[32];
    if (name) home_network = strncpy(copy, name, sizeof copy - 1);
}

static void add_address(const struct sockaddr *found, socklen_t size_bytes, uint16_t port)
{
    if (collector.count == MAX_ADDRESSES || size_bytes > sizeof(union address)) return;
    union address *address = memcpy(&collector.addresses[collector.count++], found, size_bytes);
    *(found->sa_family == AF_INET ? &address->v4.sin_port : &address->v6.sin6_port) = htons(port);
}

static void look_up(const char *host, uint16_t port)
{
    if (collector.is_final) return;
    /* getaddrinfo() would give this thread an arena in the title's allocator, so plain addresses go around it. */
    union address v4 = {.v4.sin_family = AF_INET}, v6 = {.v6.sin6_family = AF_INET6};
    bool is_v4 = inet_pton(AF_INET, host, &v4.v4.sin_addr) == 1;
    if (is_v4 || inet_pton(AF_INET6, host, &v6.v6.sin6_addr) == 1) {
        add_address(is_v4 ? &v4.any : &v6.any, sizeof v4, port);
        collector.is_final = true;
        return;
    }
    /* Its system calls are not known, and another network has other names. */
    if (!filters_begin_call(&(struct system_call){.number = SYS_getpid})) return;
    if (!filters_exist() && !(socket_is_irreplaceable() && collector.count)) {
        struct addrinfo *found;
        int status = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
        if (!status) collector.count = 0; /* The name server may be out of reach for no longer than the collector. */
        collector.failure = gai_strerror(status);
        for (struct addrinfo *each = status ? NULL : found; each; each = each->ai_next)
            add_address(each->ai_addr, each->ai_addrlen, port);
        if (!status) freeaddrinfo(found);
    }
    filters_end_call();
}

void connection_look_up_once(const struct settings *settings)
{
    look_up(settings->host, settings->port);
    collector.is_final = true;
}

void connection_inherit(const struct settings *settings)
{
    socket_inherit();
    if (socket_descriptor() < 0) return;
    union address peer = {0};
    syscall(SYS_getpeername, socket_descriptor(), &peer, &(socklen_t){sizeof peer});
    if (!settings || ntohs(peer.any.sa_family == AF_INET ? peer.v4.sin_port : peer.v6.sin6_port) != settings->port) {
        socket_close();
        return;
    }
    add_address(&peer.any, sizeof peer, settings->port);
    collector.is_final = true;
    platform_disconnect();
}

void connection_start_over(int socket)
{
    collector.count = 0;
    collector.is_final = false;
    home_network = NULL;
    socket_start_over(socket);
}

void platform_disconnect(void)
{
    struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    if (!socket_is_irreplaceable() || syscall(SYS_connect, socket_descriptor(), &nowhere, sizeof nowhere) < 0)
        socket_close();
}

static bool await(short event, unsigned timeout_ms)
{
    struct pollfd wanted = {.fd = socket_descriptor(), .events = event};
#ifdef SYS_poll
    return syscall(SYS_poll, &wanted, 1L, (long)timeout_ms) > 0;
#else
    struct timespec timeout = {timeout_ms / 1000, (long)(timeout_ms % 1000 * NS_PER_MS)};
    return syscall(SYS_ppoll, &wanted, 1L, &timeout, NULL, 0L) > 0;
#endif
}

/* A port that nothing listens on can be picked as the local one too, and TCP then joins the socket to itself. */
static bool is_talking_to_itself(int connection)
{
    union address near, far;
    memset(&near, 0, sizeof near);
    memset(&far, 0, sizeof far);
    return syscall(SYS_getsockname, connection, &near, &(socklen_t){sizeof near}) == 0 &&
           syscall(SYS_getpeername, connection, &far, &(socklen_t){sizeof far}) == 0 &&
           memcmp((char *)&near, (char *)&far, sizeof near) == 0;
}

/* These two return 0 or an errno value. */
static int begin_connecting(const union address *address)
{
    int error = socket_descriptor() >= 0 ? 0 : socket_open(address->any.sa_family);
    if (error) return error;
    attempt.has_tried = true;
    attempt.deadline_os_ns = platform_now_ns() + attempt.timeout_ns;
    syscall(SYS_setsockopt, socket_descriptor(), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return syscall(SYS_connect, socket_descriptor(), address, sizeof *address) == 0 ? 0 : errno;
}

static int await_connection(unsigned timeout_ms)
{
    if (!await(POLLOUT, timeout_ms)) return platform_now_ns() < attempt.deadline_os_ns ? EINPROGRESS : ETIMEDOUT;
    int error = ETIMEDOUT;
    syscall(SYS_getsockopt, socket_descriptor(), SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return error;
}

static bool is_loopback(const union address *address)
{
    return address->any.sa_family == AF_INET ? ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
                                             : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

static bool is_in_another_network(int error)
{
    char name[32] = "";
    if (home_network && syscall(SYS_readlinkat, AT_FDCWD, "/proc/thread-self/ns/net", name, sizeof name - 1) > 0)
        return strcmp(name, home_network) != 0;
    /* Loopback is down only in a namespace that nobody has set up. */
    return socket_is_irreplaceable() || (error == ENETUNREACH && is_loopback(collector.addresses));
}

static const char *explain_failure(void)
{
    /* The first line is the only one that is printed, so these take the place of the sender's. */
    int error = attempt.error;
    const char *why = collector.count ? strerror(error) : collector.failure;
    const char *address = attempt.settings->collector;
    if (collector.count && (!attempt.has_tried || error == EPERM || error == EACCES))
        WARN("not recording: the title is not allowed a connection to the collector at ", address, " (", why, ")");
    else if (!attempt.has_old_socket && is_in_another_network(error))
        WARN("not recording: the title is in a network namespace from which the collector at ", address,
             " cannot be reached (", why, "); run heapwire inside that namespace");
    return why;
}

void platform_connect_begin(const struct settings *settings, bool looks_up_name, unsigned timeout_ms)
{
    if (looks_up_name) look_up(settings->host, settings->port);
    attempt = (struct attempt){settings, .timeout_ns = timeout_ms * NS_PER_MS, .error = EHOSTUNREACH,
                               .has_old_socket = socket_descriptor() >= 0};
}

bool platform_connect_is_over(unsigned timeout_ms, const char **why)
{
    for (; attempt.index < collector.count; attempt.index++) {
        union address address = collector.addresses[attempt.index];
        if (attempt.error != EINPROGRESS) attempt.error = begin_connecting(&address);
        if (attempt.error == EINPROGRESS) attempt.error = await_connection(timeout_ms);
        if (attempt.error == EINPROGRESS) return false;
        if (!attempt.error && is_talking_to_itself(socket_descriptor())) attempt.error = ECONNREFUSED;
        if (!attempt.error) { /* It is the first to be tried next time. */
            collector.addresses[attempt.index] = collector.addresses[0];
            collector.addresses[0] = address;
            *why = NULL;
            return true;
        }
        platform_disconnect();
    }
    *why = explain_failure();
    return true;
}

void connection_keep_way_back(void)
{
    if (socket_descriptor() < 0 && collector.count) socket_open(collector.addresses[0].any.sa_family);
}

ptrdiff_t platform_send(const void *bytes, size_t size_bytes, unsigned timeout_ms)
{
    long count = syscall(SYS_sendto, socket_descriptor(), bytes, size_bytes, (long)MSG_NOSIGNAL, NULL, 0L);
    if (count >= 0 || (errno != EAGAIN && errno != EINTR)) return count;
    await(POLLOUT, timeout_ms);
    return 0;
}

ptrdiff_t platform_receive(void *bytes, size_t size_bytes, unsigned timeout_ms)
{
    if (timeout_ms && socket_descriptor() >= 0) await(POLLIN, timeout_ms);
    long count = syscall(SYS_recvfrom, socket_descriptor(), bytes, size_bytes, 0L, NULL, NULL);
    if (count > 0) return count;
    return count < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
}

size_t platform_bytes_in_flight(void)
{
    int size_bytes = 0;
    return syscall(SYS_ioctl, socket_descriptor(), (long)SIOCOUTQ, &size_bytes) == 0 ? (size_t)size_bytes : 0;
}

bool platform_peer_is_loopback(void)
{
    union address peer = {0};
    syscall(SYS_getpeername, socket_descriptor(), &peer, &(socklen_t){sizeof peer});
    return is_loopback(&peer);
}
