/* account.h: tells whether an id that the kernel reports names one account.
 *
 * A user namespace shows all ids that it does not map as the same one, usually 65534. That may be this process's own.
 * Threads: any. These read only /proc, so the loop may call them. */
#ifndef HEAPWIRE_PROTO_OS_LINUX_ACCOUNT_H
#define HEAPWIRE_PROTO_OS_LINUX_ACCOUNT_H

#include <stdbool.h>
#include <sys/types.h>

/* Without /proc, 65534 counts as ambiguous. */
bool account_user_is_ambiguous(uid_t user);
bool account_group_is_ambiguous(gid_t group);

#endif
