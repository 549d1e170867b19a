/* spare_space.h: holds back a little disk space, so that a session can still be ended with its cause on a full disk.
 *
 * The space is a file without a name, which the OS takes back if the collector dies. A zeroed one holds nothing.
 * Threads: calls wait on disk, so none belongs on the loop. */
#ifndef HEAPWIRE_SERVER_INGEST_WRITE_SPARE_SPACE_H
#define HEAPWIRE_SERVER_INGEST_WRITE_SPARE_SPACE_H

#include <stdbool.h>
#include <uv.h>

#include "proto/base/error.h"

struct spare_space {
    uv_file file;
    bool held;
};

/* path is a name on the disk in question. It is used only during the call, and whatever had it is removed. */
int spare_space_take(struct spare_space *r, const char *path, struct heapwire_error *err);

void spare_space_release(struct spare_space *r); /* Does nothing the second time. */

#endif
