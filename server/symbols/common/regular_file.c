#include "server/symbols/common/regular_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/os/symbol_file.h"

void regular_file_folder_of(const char *path, char out[FILES_PATH_BYTES])
{
    if (files_real_path(path, out) < 0) snprintf(out, FILES_PATH_BYTES, "%s", path);
    char *slash = strrchr(out, '/');
    *(slash ? slash : out) = '\0';
}

static const char *open_problem(int code)
{
    switch (code) {
    case UV_EMFILE:
    case UV_ENFILE: return "cannot be opened: too many open files";
    case UV_EACCES: return "cannot be read";
    case UV_EFTYPE: return "is not a regular file";
    case UV_EOF: return "is empty";
    case UV_EILSEQ: return "is not an ELF, PE or PDB file";
    case UV_ENOSYS: return "cannot be opened without /proc";
    default: return "is missing";
    }
}

bool regular_file_open(struct regular_file *f, const char *path, const char **why)
{
    *f = (struct regular_file){.path = strdup(path)};
    f->fd = symbol_file_open(path, &f->opened_as);
    *why = f->fd < 0 ? open_problem(f->fd) : "cannot be read";
    return f->fd >= 0 && f->path;
}

void regular_file_close(struct regular_file *f)
{
    files_close(f->fd);
    free(f->path);
}

bool regular_file_read(const struct regular_file *f, uint64_t offset, void *out, size_t size_bytes)
{
    if (!size_bytes) return true;
    return !f->changed && offset <= INT64_MAX &&
           files_read(f->fd, (int64_t)offset, out, size_bytes) == (int64_t)size_bytes;
}

uint8_t *regular_file_load(const struct regular_file *f, uint64_t offset, uint64_t size_bytes)
{
    uint64_t file_bytes = f->opened_as.st_size;
    if (offset > file_bytes || size_bytes > file_bytes - offset) return NULL;
    uint8_t *bytes = calloc(size_bytes + 1, 1);
    if (!bytes || regular_file_read(f, offset, bytes, size_bytes)) return bytes;
    free(bytes);
    return NULL;
}

bool regular_file_unchanged(struct regular_file *f, bool (*is_same_build)(const void *context), const void *context)
{
    uv_stat_t now;
    if (f->changed || files_stat_open(f->fd, &now) < 0 || now.st_size != f->opened_as.st_size) {
        f->changed = true;
    } else if (now.st_mtim.tv_sec != f->opened_as.st_mtim.tv_sec ||
               now.st_mtim.tv_nsec != f->opened_as.st_mtim.tv_nsec) {
        f->changed = !is_same_build(context);
        f->opened_as = now;
    }
    return !f->changed;
}
