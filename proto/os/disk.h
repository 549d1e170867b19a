/* disk.h: what libuv lacks for the files that heapwire writes: who may use them, names that last, and locks.
 *
 * A file that tells of sessions is its owner's alone, unless its folder is set up for a group: on Linux the folder then
 * has the set-group-ID bit, or the mode 0770. The umask has no say. A negative result is a libuv error code.
 * Threads: calls wait on disk. */
#ifndef HEAPWIRE_PROTO_OS_DISK_H
#define HEAPWIRE_PROTO_OS_DISK_H

#include <stdbool.h>
#include <stdio.h>
#include <uv.h>

enum disk_content {
    /* The group may read and write it as it may the folder. What root makes goes to the folder's owner. */
    DISK_DATA,
    /* To read it is to be able to change sessions, so only a group that may write to the folder may. */
    DISK_SECRET,
};

/* Makes a file that does not exist, and returns it opened to read and write. */
uv_file disk_create_file(const char *path, enum disk_content content);

/* Lets those use the file who could use the one that it replaces. */
void disk_copy_access(uv_file file, const uv_stat_t *replaced);

/* The st_uid of the files that this process makes. Fails with UV_EPERM if another account's may show the same. */
int disk_own_account(uint64_t *out);

/* Waits until the disk has the file's name, or its removal. */
int disk_sync_entry(const char *path);

/* A lock on a whole file belongs to one opening of it, so it also keeps apart two threads of one process. It lasts
 * until that file is closed or its process dies. Fails with UV_EAGAIN if another holds it. */
enum disk_lock { DISK_LOCK_SHARED, DISK_LOCK_EXCLUSIVE };
int disk_try_lock(uv_file file, enum disk_lock mode);
void disk_unlock(uv_file file); /* Even if a child process still has a copy of the descriptor. */

/* A draft is an output file that appears at path whole or not at all. A stop signal removes it too. It takes the mode
 * of `replaced`, or without one is DISK_DATA if it is private and else as any new file. A process has one at a time. */
int disk_open_draft(const char *path, const uv_stat_t *replaced, bool is_private, FILE **out);
int disk_commit_draft(FILE *draft, const char *path); /* It has been flushed. Waits until the disk has it. */
void disk_close_draft(FILE *draft);                   /* Removes it, unless it was committed. */

#endif
