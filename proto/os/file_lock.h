/* file_lock.h: the OS's lock on a whole file, which libuv lacks.
 *
 * A lock belongs to one opening of a file, so it also keeps apart two threads of one process. It lasts until that file
 * is closed or its process dies. Results are 0 or a libuv error code, with UV_EAGAIN if another holds the lock. */
#ifndef HEAPWIRE_PROTO_OS_FILE_LOCK_H
#define HEAPWIRE_PROTO_OS_FILE_LOCK_H

#include <uv.h>

enum file_lock_mode { FILE_LOCK_SHARED, FILE_LOCK_EXCLUSIVE };

int file_lock_try(uv_file file, enum file_lock_mode mode);

/* Releases the lock even if a child process still has a copy of the descriptor. */
void file_lock_release(uv_file file);

#endif
