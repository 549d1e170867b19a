#include "agent/windows/sender/socket.h"

#include <winsock2.h>
#include <ws2tcpip.h>

#include <string.h>

#include "agent/base/clock.h"
#include "agent/base/settings.h"
#include "agent/send/questions.h"
#include "agent/windows/launch/handover.h"
#include "agent/windows/os/nt.h"
#include "proto/base/loopback.h"

enum { SETTLE_MS = 2000 };

#define SUBSTITUTE_PATIENCE_NS (2 * NS_PER_S)

/* One direction. The OS works on `bytes` while `is_pending`. */
struct transfer {
    OVERLAPPED overlapped;
    bool is_pending;
    DWORD begin, end;
    char bytes[64 << 10];
};

static SOCKET connection = INVALID_SOCKET, abandoned = INVALID_SOCKET;
static struct transfer incoming, outgoing;
static bool is_broken;
static uint64_t stalled_since_ns;                        /* Only counted by a thread that substitutes for the sender. */
static SOCKADDR_INET known_addresses[ADDRESS_MAX_COUNT]; /* For such a thread too. */
static SOCKADDR_INET addresses[ADDRESS_MAX_COUNT];
static struct attempt {
    size_t index; /* Of the address. */
    uint16_t port;
    uint64_t timeout_ns, deadline_os_ns;
    int error; /* WSAEWOULDBLOCK while that address is being tried. */
} attempt;
static bool needs_address;
static atomic_bool has_tried;
static atomic_uint round_count;
static void (*senders_chores)(void);

/* Wine 8 fails a WriteFile() that has to wait for room in a socket. Its WSASend() takes no lock, and works to the
 * end. */
static bool start_writing(struct transfer *t)
{
    WSABUF rest = {t->end - t->begin, t->bytes + t->begin};
    bool must_avoid_winsock = nt_is_exiting() || windows_local()->holds_threads;
    if (must_avoid_winsock && !nt.is_wine)
        return WriteFile((HANDLE)connection, rest.buf, rest.len, NULL, &t->overlapped);
    return WSASend(connection, &rest, 1, NULL, 0, &t->overlapped, NULL) == 0;
}

static void start(struct transfer *t)
{
    bool done = t == &outgoing ? start_writing(t)
                               : ReadFile((HANDLE)connection, t->bytes, sizeof t->bytes, NULL, &t->overlapped);
    t->is_pending = done || GetLastError() == ERROR_IO_PENDING;
    is_broken |= !t->is_pending;
}

/* Returns whether the transfer is over, well or not. */
static bool await(struct transfer *t, unsigned timeout_ms)
{
    if (!t->is_pending) return true;
    if (!HasOverlappedIoCompleted(&t->overlapped) &&
        (!timeout_ms || WaitForSingleObject(t->overlapped.hEvent, timeout_ms) != WAIT_OBJECT_0))
        return false;
    t->is_pending = false;
    DWORD count = 0;
    if (!GetOverlappedResult((HANDLE)connection, &t->overlapped, &count, TRUE)) {
        is_broken |= t == &outgoing || GetLastError() != ERROR_OPERATION_ABORTED;
    } else if (t == &outgoing) {
        t->begin += count;
    } else {
        t->begin = 0;
        t->end = count;
        is_broken |= !count;
    }
    return true;
}

static bool flush(unsigned timeout_ms)
{
    while (await(&outgoing, timeout_ms)) {
        if (is_broken || outgoing.begin == outgoing.end) return true;
        start(&outgoing);
    }
    return false;
}

static void cancel(struct transfer *t)
{
    if (t->is_pending) CancelIoEx((HANDLE)connection, &t->overlapped);
    await(t, SETTLE_MS);
}

void socket_settle(void)
{
    is_broken |= !flush(SETTLE_MS);
    cancel(&incoming);
    stalled_since_ns = 0;
}

void platform_disconnect(void)
{
    if (connection == INVALID_SOCKET) return;
    cancel(&incoming);
    cancel(&outgoing);
    if (windows_local()->holds_threads)
        abandoned = connection;
    else if (!nt_is_exiting())
        closesocket(connection);
    connection = INVALID_SOCKET;
}

void socket_close_abandoned(void)
{
    if (abandoned != INVALID_SOCKET) closesocket(abandoned);
    abandoned = INVALID_SOCKET;
}

/* A thread that substitutes for the sender has no other to give up on it. A question has a deadline of its own. */
static ptrdiff_t idle_result(void)
{
    if (is_broken) return -1;
    if (!windows_local()->is_substitute) return 0;
    if (!stalled_since_ns || questions_is_open()) stalled_since_ns = platform_now_ns();
    return platform_now_ns() - stalled_since_ns > SUBSTITUTE_PATIENCE_NS ? -1 : 0;
}

ptrdiff_t platform_send(const void *bytes, size_t size_bytes, unsigned timeout_ms)
{
    if (connection == INVALID_SOCKET) return -1;
    if (!flush(timeout_ms) || is_broken) return idle_result();
    outgoing.begin = 0;
    outgoing.end = size_bytes < sizeof outgoing.bytes ? (DWORD)size_bytes : sizeof outgoing.bytes;
    memcpy(outgoing.bytes, bytes, outgoing.end);
    start(&outgoing);
    stalled_since_ns = 0;
    return is_broken ? -1 : (ptrdiff_t)outgoing.end;
}

ptrdiff_t platform_receive(void *bytes, size_t size_bytes, unsigned timeout_ms)
{
    if (connection == INVALID_SOCKET) return -1;
    if (!windows_local()->is_substitute && !windows_local()->holds_threads) senders_chores();
    if (flush(0)) atomic_fetch_add(&round_count, 1);
    if (incoming.begin == incoming.end && !incoming.is_pending) start(&incoming);
    await(&incoming, timeout_ms);
    DWORD count = incoming.end - incoming.begin < size_bytes ? incoming.end - incoming.begin : (DWORD)size_bytes;
    if (!count) return timeout_ms || is_broken ? idle_result() : 0;
    memcpy(bytes, incoming.bytes + incoming.begin, count);
    incoming.begin += count;
    return count;
}

size_t platform_bytes_in_flight(void)
{
    return 0;
}

/* A port that nothing listens on can be picked as the local one too, and TCP then joins the socket to itself. */
static bool is_talking_to_itself(void)
{
    SOCKADDR_STORAGE local = {0}, remote = {0};
    getsockname(connection, (SOCKADDR *)&local, &(int){sizeof local});
    getpeername(connection, (SOCKADDR *)&remote, &(int){sizeof remote});
    return memcmp(&local, &remote, sizeof local) == 0;
}

static int await_connection(unsigned timeout_ms)
{
    fd_set made = {1, {connection}}, failed = made;
    struct timeval timeout = {(long)(timeout_ms / 1000), (long)(timeout_ms % 1000 * 1000)};
    int error = platform_now_ns() < attempt.deadline_os_ns ? WSAEWOULDBLOCK : WSAETIMEDOUT;
    if (select(0, NULL, &made, &failed, &timeout) > 0)
        getsockopt(connection, SOL_SOCKET, SO_ERROR, (char *)&error, &(int){sizeof error});
    return error;
}

/* Returns 0 or Winsock's error. */
static int begin_connecting(SOCKADDR_INET address)
{
    attempt.deadline_os_ns = platform_now_ns() + attempt.timeout_ns;
    address.Ipv4.sin_port = htons(attempt.port); /* It has one place in both families. */
    connection = WSASocketW(address.si_family, SOCK_STREAM, IPPROTO_TCP, NULL, 0,
                            WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
    if (connection == INVALID_SOCKET) return WSAGetLastError();
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, (const char *)&(BOOL){TRUE}, sizeof(BOOL));
    ioctlsocket(connection, (long)FIONBIO, &(u_long){TRUE});
    return connect(connection, (SOCKADDR *)&address, sizeof address) == 0 ? 0 : WSAGetLastError();
}

static bool reset(struct transfer *t)
{
    if (!t->overlapped.hEvent) t->overlapped.hEvent = CreateEventW(NULL, TRUE, FALSE, NULL);
    t->is_pending = false;
    t->begin = t->end = 0;
    return t->overlapped.hEvent != NULL;
}

/* The OS's own texts are in the user's language and code page. */
static const char *describe(int error)
{
    switch (error) {
    case 0: return NULL;
    case WSASYSNOTREADY: return "Winsock did not start";
    case WSAECONNREFUSED: return "Connection refused";
    case WSAETIMEDOUT: return "Connection timed out";
    case WSAENETUNREACH: return "Network is unreachable";
    case WSAEHOSTUNREACH: return "No route to host";
    case WSAEACCES: return "Permission denied, as by a firewall";
    case WSAHOST_NOT_FOUND:
    case WSATRY_AGAIN:
    case WSANO_DATA: return "Name not known";
    default: return "Winsock could not connect";
    }
}

void socket_prepare(const char *host, const struct handover *handover, void (*chores)(void))
{
    senders_chores = chores;
    memset(addresses, 0, sizeof addresses);
    needs_address = host[0] != '\0';
    SOCKADDR_INET *known = memset(known_addresses, 0, sizeof known_addresses);
    bool is_local = _stricmp(host, "localhost") == 0;
    if (inet_pton(AF_INET, is_local ? "127.0.0.1" : host, &known->Ipv4.sin_addr) == 1) (known++)->si_family = AF_INET;
    if (inet_pton(AF_INET6, is_local ? "::1" : host, &known->Ipv6.sin6_addr) == 1) (known++)->si_family = AF_INET6;
    if (known == known_addresses && handover) memcpy(known, handover->addresses, sizeof known_addresses);
}

bool socket_knows_address(void)
{
    return !needs_address || known_addresses[0].si_family != AF_UNSPEC;
}

unsigned socket_round_count(void)
{
    return atomic_load(&round_count);
}

void socket_note_tried(void)
{
    atomic_store(&has_tried, true);
}

void socket_pass_round(void)
{
    if (!windows_local()->is_substitute && !windows_local()->holds_threads) senders_chores();
    atomic_fetch_add(&round_count, 1);
}

bool socket_has_tried_to_connect(void)
{
    return atomic_load(&has_tried);
}

/* Returns 0 or Winsock's error. The name server may be out of reach for no longer than the collector, so a failure
 * leaves the addresses from before. */
static int look_up(const char *host)
{
    SOCKADDR_INET found[ADDRESS_MAX_COUNT] = {0};
    if (windows_local()->is_substitute) memcpy(found, known_addresses, sizeof found);
    int error = windows_local()->is_substitute ? 0 : address_look_up(host, found);
    if (!error) memcpy(addresses, found, sizeof addresses);
    return error;
}

void platform_connect_begin(const struct settings *settings, bool looks_up_name, unsigned timeout_ms)
{
    attempt = (struct attempt){ADDRESS_MAX_COUNT, settings->port, timeout_ms * NS_PER_MS, .error = WSASYSNOTREADY};
    /* Each time, since a title may call WSACleanup() more often than WSAStartup(). */
    WSADATA winsock;
    if (WSAStartup(MAKEWORD(2, 2), &winsock) != 0 || !reset(&incoming) || !reset(&outgoing)) return;
    is_broken = false;
    int error = looks_up_name ? look_up(settings->host) : 0;
    attempt.index = 0;
    attempt.error = error ? error : WSAEHOSTUNREACH;
}

bool platform_connect_is_over(unsigned timeout_ms, const char **why)
{
    for (; attempt.index < ADDRESS_MAX_COUNT && addresses[attempt.index].si_family; attempt.index++) {
        SOCKADDR_INET address = addresses[attempt.index];
        if (attempt.error != WSAEWOULDBLOCK) attempt.error = begin_connecting(address);
        if (attempt.error == WSAEWOULDBLOCK) attempt.error = await_connection(timeout_ms);
        if (attempt.error == WSAEWOULDBLOCK) return false;
        if (!attempt.error && is_talking_to_itself()) attempt.error = WSAECONNREFUSED;
        if (!attempt.error) { /* It is the first to be tried next time. */
            ioctlsocket(connection, (long)FIONBIO, &(u_long){FALSE});
            addresses[attempt.index] = addresses[0];
            addresses[0] = address;
            break;
        }
        platform_disconnect();
    }
    atomic_store(&has_tried, true);
    *why = describe(attempt.error);
    return true;
}

bool platform_peer_is_loopback(void)
{
    SOCKADDR_INET peer = {0};
    getpeername(connection, (SOCKADDR *)&peer, &(int){sizeof peer});
    return loopback_has(peer.si_family == AF_INET6, &peer);
}
