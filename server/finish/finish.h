/* finish.h: ends a session and leaves one file that stands alone. The caller holds the file's lock.
 * Threads: calls wait on disk, so none belongs on the loop. */
#ifndef HEAPWIRE_SERVER_FINISH_FINISH_H
#define HEAPWIRE_SERVER_FINISH_FINISH_H

#include "server/ingest/capture.h"

/* If the agent's last word was a goodbye, that is the cause. Otherwise the session is incomplete, and detail (or NULL)
 * goes into its warning. If the capture has failed, it ends as of its last commit. */
int finish_capture(struct capture *c, enum end_cause cause, const char *detail, struct symbol_dirs dirs,
                   struct heapwire_error *err);

/* For a file that no capture is writing, from what was committed. A session that has ended keeps its own cause. */
int finish_file(const char *path, enum store_mode mode, enum end_cause cause, struct symbol_dirs dirs,
                struct heapwire_error *err);

/* For a session that is about to be opened again, under its lock. Whoever finished it after a crash may have had no
 * symbols for the frames that were yet to be named. It leaves the plain tables of frames as they are. */
int finish_name_frames_again(const char *path, struct symbol_dirs dirs, struct heapwire_error *err);

#endif
