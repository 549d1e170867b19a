/* lock_guard.h: tells whether a file can be opened and closed without harm to a session.
 *
 * Closing any descriptor of a file drops all of the process's POSIX locks on it. SQLite has such locks on a session and
 * its -shm file, and without them the next program to read the session cuts that file short under the collector. A name
 * proves nothing, since links can give those files any other. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_COMMON_LOCK_GUARD_H
#define HEAPWIRE_SERVER_SYMBOLS_COMMON_LOCK_GUARD_H

#include <stdint.h>

/* NULL if the regular file is safe to open. Otherwise a static phrase for why it is not, such as "cannot be read". */
const char *lock_guard_objection(const char *path, uint64_t size_bytes);

#endif
