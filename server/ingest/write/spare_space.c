#include "server/ingest/write/spare_space.h"

#include <stdlib.h>

#include "proto/os/files.h"

/* An ending takes a few pages of SQLite's log, and at worst a new part of the log's index. */
enum { SPARE_BYTES = 128 << 10 };

static int fill(uv_file file)
{
    char *zeros = calloc(SPARE_BYTES, 1);
    int rc = zeros ? files_write(file, 0, zeros, SPARE_BYTES) : UV_ENOMEM;
    free(zeros);
    return rc;
}

int spare_space_take(struct spare_space *r, const char *path, struct heapwire_error *err)
{
    files_remove(path);
    int rc = r->file = files_open(path, UV_FS_O_WRONLY | UV_FS_O_CREAT | UV_FS_O_EXCL);
    r->held = rc >= 0;
    if (rc >= 0) rc = files_remove(path);
    if (rc >= 0) rc = fill(r->file);
    if (rc >= 0) return 0;
    spare_space_release(r);
    return error_set(err, HEAPWIRE_EFAILED, "cannot write %s: %s", path,
                     rc == UV_ENOSPC ? "the disk is full" : uv_strerror(rc));
}

void spare_space_release(struct spare_space *r)
{
    if (r->held) files_close(r->file);
    r->held = false;
}
