/* title_files.h: gets hold of the files that a title on this machine has mapped. On Linux that reaches a memfd, a
 * file that has been deleted, and one in another mount namespace, but only while the title runs.
 * Threads: one at a time. Calls are short, so that they can be made as soon as a module is heard of. */
#ifndef HEAPWIRE_PROTO_OS_TITLE_FILES_H
#define HEAPWIRE_PROTO_OS_TITLE_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <uv.h>

enum { TITLE_FILES_MAX_NAMESAKES = 64 };

/* Zero it, and set process_id. */
struct title_files {
    uint64_t process_id; /* As the title knows itself. */
    /* Our ids of the processes that have that id in a PID namespace of their own. */
    uint64_t namesakes[TITLE_FILES_MAX_NAMESAKES];
    size_t namesake_count;
    bool namesakes_listed;
};

/* Returns the file with that inode, or UV_ENOENT, which a port may always do. It is good only for symbol_file_path(),
 * and the caller closes it. path is the title's. */
uv_file title_files_hold(struct title_files *t, const char *path, uint64_t inode);

#endif
