/* extension.h: comes first in each file of the extension that calls SQLite. It turns those calls into calls of the host
 * program's SQLite. A second copy of SQLite in the process would drop the host's locks on the session file. */
#ifndef HEAPWIRE_SERVER_SQL_EXTENSION_EXTENSION_H
#define HEAPWIRE_SERVER_SQL_EXTENSION_EXTENSION_H

#include <sqlite3ext.h>

SQLITE_EXTENSION_INIT3

#endif
