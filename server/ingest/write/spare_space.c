#include "server/ingest/write/spare_space.h"

#include <stdlib.h>

/* An ending takes a few pages of SQLite's log, and at worst a new part of the log's index. */
enum { SPARE_BYTES = 128 << 10 };

static int finished(uv_fs_t *request, int rc)
{
    uv_fs_req_cleanup(request);
    return rc;
}

static int fill(uv_file file)
{
    uv_fs_t request;
    char *memory = calloc(SPARE_BYTES, 1);
    if (!memory) return UV_ENOMEM;
    uv_buf_t zeros = uv_buf_init(memory, SPARE_BYTES);
    int count = finished(&request, uv_fs_write(NULL, &request, file, &zeros, 1, 0, NULL));
    free(memory);
    if (count < 0) return count;
    return count == SPARE_BYTES ? 0 : UV_ENOSPC;
}

int spare_space_take(struct spare_space *r, const char *path, struct heapwire_error *err)
{
    uv_fs_t request;
    finished(&request, uv_fs_unlink(NULL, &request, path, NULL));
    int flags = UV_FS_O_WRONLY | UV_FS_O_CREAT | UV_FS_O_EXCL;
    int rc = r->file = finished(&request, uv_fs_open(NULL, &request, path, flags, 0600, NULL));
    r->held = rc >= 0;
    if (rc >= 0) rc = finished(&request, uv_fs_unlink(NULL, &request, path, NULL));
    if (rc >= 0) rc = fill(r->file);
    if (rc >= 0) return 0;
    spare_space_release(r);
    return error_set(err, HEAPWIRE_EFAILED, "cannot write %s: %s", path,
                     rc == UV_ENOSPC ? "the disk is full" : uv_strerror(rc));
}

void spare_space_release(struct spare_space *r)
{
    uv_fs_t request;
    if (r->held) finished(&request, uv_fs_close(NULL, &request, r->file, NULL));
    r->held = false;
}
