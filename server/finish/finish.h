/* finish.h: changes to a session file that no capture is writing. The caller holds the file's lock.
 * Threads: calls wait on disk, so none belongs on the loop. */
#ifndef HEAPWIRE_SERVER_FINISH_FINISH_H
#define HEAPWIRE_SERVER_FINISH_FINISH_H

#include <stddef.h>

#include "heapwire.pb-c.h"
#include "proto/base/error.h"

/* Finishes a session whose collector died, from what was committed, and marks it incomplete. Leaves a session that
 * has ended as it is. */
int session_file_recover(const char *path, const char *const *symbol_dirs, size_t symbol_dir_count,
                         struct heapwire_error *err);

/* Likewise with another Session.end_cause, for the temporary copy of a live session, which is not synced. */
int session_file_end(const char *path, const char *cause, const char *const *symbol_dirs, size_t symbol_dir_count,
                     struct heapwire_error *err);

int session_file_rename(const char *path, const char *name, struct heapwire_error *err);

/* Records how the process ended, as its launcher saw it. A session that ended by "exec" or "stopped" is left alone. */
int session_file_set_exit(const char *path, const Heapwire__ExitStatus *status, struct heapwire_error *err);

#endif
