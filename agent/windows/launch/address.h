/* address.h: the addresses of a host. The launcher uses it too. */
#ifndef HEAPWIRE_AGENT_WINDOWS_LAUNCH_ADDRESS_H
#define HEAPWIRE_AGENT_WINDOWS_LAUNCH_ADDRESS_H

#include <winsock2.h>
#include <ws2tcpip.h>

enum { ADDRESS_MAX_COUNT = 16 };

/* Fills the first places of `out`, and returns 0 or Winsock's error. Not under the loader's lock, where it can hang. */
int address_look_up(const char *host, SOCKADDR_INET out[ADDRESS_MAX_COUNT]);

#endif
