#include "server/symbols/common/regular_file.h"

#include "server/symbols/common/lock_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void regular_file_path_of(int fd, char out[REGULAR_FILE_FD_PATH_BYTES])
{
    snprintf(out, REGULAR_FILE_FD_PATH_BYTES, "/proc/self/fd/%d", fd);
}

void regular_file_folder_of(const char *path, char out[PATH_MAX])
{
    if (!realpath(path, out)) snprintf(out, PATH_MAX, "%s", path);
    char *slash = strrchr(out, '/');
    *(slash ? slash : out) = '\0';
}

static const char *open_problem(void)
{
    if (errno == EMFILE || errno == ENFILE) return "cannot be opened: too many open files";
    return errno == EACCES ? "cannot be read" : "is missing";
}

/* Returns why it cannot, or NULL. */
static const char *open_checked(struct regular_file *f, int handle)
{
    if (fstat(handle, &f->opened_as) < 0 || !S_ISREG(f->opened_as.st_mode)) return "is not a regular file";
    /* Files in /proc pass for regular and empty, and some lose their contents to a reader. */
    if (f->opened_as.st_size == 0) return "is empty";
    char path[REGULAR_FILE_FD_PATH_BYTES];
    regular_file_path_of(handle, path);
    const char *objection = lock_guard_objection(path, (uint64_t)f->opened_as.st_size);
    if (objection) return objection;
    f->fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (f->fd >= 0) return NULL;
    return errno == ENOENT ? "cannot be opened without /proc" : open_problem();
}

bool regular_file_open(struct regular_file *f, const char *path, const char **why)
{
    *f = (struct regular_file){.fd = -1, .path = strdup(path)};
    /* This opens no device and touches no lock, and keeps the file that is checked from being swapped for another. */
    int handle = open(path, O_PATH | O_CLOEXEC);
    const char *problem = handle < 0 ? open_problem() : open_checked(f, handle);
    if (handle >= 0) close(handle);
    *why = problem ? problem : "cannot be read";
    return !problem && f->path;
}

void regular_file_close(struct regular_file *f)
{
    if (f->fd >= 0) close(f->fd);
    free(f->path);
}

bool regular_file_read(const struct regular_file *f, uint64_t offset, void *out, size_t size_bytes)
{
    size_t done = 0;
    while (done < size_bytes && !f->changed) {
        ssize_t got = pread(f->fd, (char *)out + done, size_bytes - done, (off_t)(offset + done));
        if (got < 0 && errno == EINTR) continue;
        if (got <= 0) break;
        done += (size_t)got;
    }
    return done == size_bytes;
}

uint8_t *regular_file_load(const struct regular_file *f, uint64_t offset, uint64_t size_bytes)
{
    uint64_t file_bytes = (uint64_t)f->opened_as.st_size;
    if (offset > file_bytes || size_bytes > file_bytes - offset) return NULL;
    uint8_t *bytes = calloc(size_bytes + 1, 1);
    if (!bytes || regular_file_read(f, offset, bytes, size_bytes)) return bytes;
    free(bytes);
    return NULL;
}

bool regular_file_unchanged(struct regular_file *f, bool (*is_same_build)(const void *context), const void *context)
{
    struct stat now;
    if (f->changed || fstat(f->fd, &now) < 0 || now.st_size != f->opened_as.st_size) {
        f->changed = true;
    } else if (now.st_mtim.tv_sec != f->opened_as.st_mtim.tv_sec ||
               now.st_mtim.tv_nsec != f->opened_as.st_mtim.tv_nsec) {
        f->changed = !is_same_build(context);
        f->opened_as = now;
    }
    return !f->changed;
}
