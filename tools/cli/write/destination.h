/* destination.h: where an export goes. A file appears whole or not at all, and until then whatever has its name stays
 * as it is. Threads: one destination at a time in the process. */
#ifndef HEAPWIRE_TOOLS_CLI_WRITE_DESTINATION_H
#define HEAPWIRE_TOOLS_CLI_WRITE_DESTINATION_H

#include <stdbool.h>
#include <stdio.h>

#include "proto/base/error.h"
#include "proto/os/files.h"

struct destination {
    FILE *file;
    const char *name;
    bool is_draft;               /* Not for stdout, a pipe or a device, which are written directly. */
    char path[FILES_PATH_BYTES]; /* Where a draft goes. */
};

/* `name` is a path or "-", and is borrowed. It refuses the file at session_path, and any database that is in use.
 * A new file that is itself a session is as private as those in a store. Call destination_close() also after a failure.
 */
int destination_open(struct destination *d, const char *name, bool is_session, const char *session_path,
                     struct heapwire_error *err);

/* Fails if a write has. Call it right after writing, while errno has the cause. */
int destination_check(const struct destination *d, struct heapwire_error *err);

/* Puts the file in its place, and waits until the disk has it. */
int destination_commit(struct destination *d, struct heapwire_error *err);

void destination_close(struct destination *d);

#endif
