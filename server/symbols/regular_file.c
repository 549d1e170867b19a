#include "server/symbols/regular_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int regular_file_open_fd(const char *path, const char **why)
{
    /* Merely opening a device can have effects, so look first. The second look closes the gap between the two. */
    struct stat status;
    if (stat(path, &status) < 0) {
        *why = errno == EACCES ? "cannot be read" : "is missing";
        return -1;
    }
    *why = "is not a regular file";
    if (!S_ISREG(status.st_mode)) return -1;
    /* Files in /proc pass for regular and empty, and some lose their contents to a reader. */
    if (status.st_size == 0) {
        *why = "is empty";
        return -1;
    }
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0) {
        *why = errno == EMFILE || errno == ENFILE ? "cannot be opened: too many open files" : "cannot be read";
        return -1;
    }
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) return fd;
    close(fd);
    return -1;
}

bool regular_file_open(struct regular_file *f, const char *path, const char **why)
{
    *f = (struct regular_file){.fd = regular_file_open_fd(path, why)};
    if (f->fd < 0) return false;
    *why = "cannot be read";
    f->path = strdup(path);
    return f->path && fstat(f->fd, &f->opened_as) == 0;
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
