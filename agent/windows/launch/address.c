#include "agent/windows/launch/address.h"

#include <string.h>

int address_look_up(const char *host, SOCKADDR_INET out[ADDRESS_MAX_COUNT])
{
    ADDRINFOA *found;
    int error = getaddrinfo(host, NULL, &(ADDRINFOA){.ai_socktype = SOCK_STREAM}, &found);
    if (error) return error;
    size_t count = 0;
    for (const ADDRINFOA *each = found; each && count < ADDRESS_MAX_COUNT; each = each->ai_next)
        if (each->ai_addrlen <= sizeof *out) memcpy(&out[count++], each->ai_addr, each->ai_addrlen);
    freeaddrinfo(found);
    return 0;
}
