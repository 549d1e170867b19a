/* loopback.h: tells whether a socket's address is on loopback. It needs no header of the OS, since sockaddr_in and
 * sockaddr_in6 have the host in the same place everywhere. */
#ifndef HEAPWIRE_PROTO_BASE_LOOPBACK_H
#define HEAPWIRE_PROTO_BASE_LOOPBACK_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline bool loopback_has(bool is_ipv6, const void *socket_address)
{
    enum { NETWORK = 127 };
    static const uint8_t own[16] = {[15] = 1};
    static const uint8_t mapped[13] = {[10] = 0xff, 0xff, NETWORK}; /* How a socket for both families shows IPv4. */
    const uint8_t *host = (const uint8_t *)socket_address + (is_ipv6 ? 8 : 4);
    return is_ipv6 ? memcmp(host, own, sizeof own) == 0 || memcmp(host, mapped, sizeof mapped) == 0 : *host == NETWORK;
}

#endif
