#include "tools/launcher/windows/collector_link.h"

#include "agent/windows/launch/address.h"
#include "proto/wire/address.h"
#include "tools/launcher/windows/text.h"

enum { PATIENCE_MS = 30000 };

static SOCKET connection;

static int fail(int code, struct heapwire_error *err)
{
    return error_set(err, HEAPWIRE_EFAILED, "%s", text_of_error((DWORD)code));
}

/* A blocking socket takes all the bytes at once. */
static int send_all(void *link, const void *bytes, size_t size_bytes, struct heapwire_error *err)
{
    (void)link;
    return send(connection, bytes, (int)size_bytes, 0) == SOCKET_ERROR ? fail(WSAGetLastError(), err) : 0;
}

static int receive_some(void *link, void *out, size_t room_bytes, size_t *count, struct heapwire_error *err)
{
    (void)link;
    int got = recv(connection, out, (int)room_bytes, 0);
    if (got == SOCKET_ERROR) return fail(WSAGetLastError(), err);
    *count += (size_t)got;
    return got ? 0 : error_set(err, HEAPWIRE_EFAILED, "it has closed the connection");
}

BOOLEAN NTAPI SystemFunction036(void *bytes, ULONG size_bytes); /* RtlGenRandom(), as advapi32.dll exports it. */

static bool get_random(void *out, size_t size_bytes)
{
    return SystemFunction036(out, (ULONG)size_bytes);
}

/* Returns 0 or Winsock's error. */
static int connect_to(SOCKADDR_INET address, uint16_t port)
{
    address.Ipv4.sin_port = htons(port); /* It has one place in both families. */
    connection = socket(address.si_family, SOCK_STREAM, IPPROTO_TCP);
    if (connection == INVALID_SOCKET) return WSAGetLastError();
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, (const char *)&(DWORD){PATIENCE_MS}, sizeof(DWORD));
    int code = connect(connection, (SOCKADDR *)&address, sizeof address) == 0 ? 0 : WSAGetLastError();
    if (code) closesocket(connection);
    return code;
}

int collector_link_open(const char *collector, struct summary_link **out, struct heapwire_error *err)
{
    static struct summary_link link = {send_all, receive_some, get_random};
    *out = &link;
    struct address address;
    TRY(address_parse(collector, &address, err));
    SOCKADDR_INET found[ADDRESS_MAX_COUNT] = {0};
    int code = WSAStartup(MAKEWORD(2, 2), &(WSADATA){0});
    if (!code) code = address_look_up(address.host, found);
    if (code) return fail(code, err);
    code = WSAEHOSTUNREACH;
    for (size_t i = 0; i < ADDRESS_MAX_COUNT && found[i].si_family && code; i++)
        code = connect_to(found[i], address.port);
    return code ? fail(code, err) : 0;
}
