/* peer.h: tells whose process is at the other end of a TCP connection within this machine.
 * Threads: any. It does not wait, so the loop may call it. */
#ifndef HEAPWIRE_PROTO_OS_PEER_H
#define HEAPWIRE_PROTO_OS_PEER_H

#include "proto/base/error.h"

/* Fails with HEAPWIRE_EUNAUTHORIZED unless the other end is open, and is of this process's account or of root. Root
 * could take on that account anyway, and some tunnels run as root. An ambiguous id (account.h) is nobody's. */
int peer_check_owner(int connection, struct heapwire_error *err);

#endif
