/* syncer.h: takes what a recording store commits to the disk, on a thread and a connection of its own.
 *
 * About once a second it syncs SQLite's log, and once that is long it also copies it into the file. Only the writer can
 * start the log over, and for that it must wait for the disk itself. So the slower the disk, the less often it does.
 * Threads: the writer's calls need its store's mutex. Any thread may call syncer_sync(), up to syncer_close(). */
#ifndef HEAPWIRE_SERVER_STORE_SYNCER_H
#define HEAPWIRE_SERVER_STORE_SYNCER_H

#include "server/store/internal.h"

/* Takes the checkpoints over from SQLite. Release *out with syncer_close(), before the writer's connection. */
int syncer_open(struct store *writer, struct syncer **out, struct heapwire_error *err);

/* Commits the writer's transaction and begins the next. Fails if an earlier commit could not be synced. */
int syncer_commit(struct syncer *y, struct heapwire_error *err);

/* A commit that leaves this many pages in the log then waits until the log can start over. */
void syncer_limit_log(struct syncer *y, uint64_t page_count);

struct commit_counts syncer_count_commits(struct syncer *y); /* For any thread. */

/* Waits until the disk has all that has been committed. */
int syncer_sync(struct syncer *y, struct heapwire_error *err);

/* As syncer_sync(), and ends the thread and the connection. Only syncer_sync() and syncer_close() may follow. */
int syncer_stop(struct syncer *y, struct heapwire_error *err);

void syncer_close(struct syncer *y); /* Accepts NULL. */

#endif
