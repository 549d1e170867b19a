#include "proto/os/files.h"

#include <stdarg.h>
#include <string.h>

#include "proto/base/error.h"
#include "proto/base/numbers.h"

static int finished(uv_fs_t *request, int rc)
{
    uv_fs_req_cleanup(request);
    return rc;
}

int files_path(char path[FILES_PATH_BYTES], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, FILES_PATH_BYTES, format, arguments);
    va_end(arguments);
    return length < 0 || length >= FILES_PATH_BYTES ? UV_ENAMETOOLONG : 0;
}

uv_file files_open(const char *path, int flags)
{
    uv_fs_t request;
    flags |= UV_FS_O_NOFOLLOW | UV_FS_O_NONBLOCK;
    return finished(&request, uv_fs_open(NULL, &request, path, flags, 0600, NULL));
}

uv_file files_open_input(const char *path)
{
    uv_fs_t request;
    return finished(&request, uv_fs_open(NULL, &request, path, UV_FS_O_RDONLY | UV_FS_O_NONBLOCK, 0, NULL));
}

uv_file files_open_or_create(const char *path, enum disk_content content)
{
    for (;;) {
        uv_file file = files_open(path, UV_FS_O_RDWR);
        if (file != UV_ENOENT) return file;
        file = disk_create_file(path, content);
        if (file != UV_EEXIST) return file;
    }
}

void files_close(uv_file file)
{
    uv_fs_t request;
    if (file >= 0) finished(&request, uv_fs_close(NULL, &request, file, NULL));
}

int files_read_start(const char *path, void *out, size_t size_bytes)
{
    uv_fs_t request;
    uv_file file = finished(&request, uv_fs_open(NULL, &request, path, UV_FS_O_RDONLY, 0, NULL));
    int count = file < 0 ? file : (int)files_read(file, -1, out, size_bytes);
    files_close(file);
    return count;
}

int files_open_output(const char *path, FILE **out)
{
    uv_fs_t request;
    int flags = UV_FS_O_WRONLY | UV_FS_O_CREAT | UV_FS_O_TRUNC;
    uv_file file = finished(&request, uv_fs_open(NULL, &request, path, flags, 0666, NULL));
    if (file < 0) return file;
    if ((*out = fdopen(file, "wb"))) return 0;
    files_close(file);
    return UV_ENOMEM;
}

/* An offset of -1 is the current position, as for libuv. */
int64_t files_read(uv_file file, int64_t offset, void *out, size_t size_bytes)
{
    size_t done = 0;
    while (done < size_bytes) {
        uv_fs_t request;
        uv_buf_t buffer = uv_buf_init((char *)out + done, (unsigned)min_u64(size_bytes - done, 1 << 30));
        int64_t at = offset < 0 ? -1 : offset + (int64_t)done;
        int count = finished(&request, uv_fs_read(NULL, &request, file, &buffer, 1, at, NULL));
        if (count == 0) break;
        if (count < 0 && count != UV_EINTR) return count;
        if (count > 0) done += (size_t)count;
    }
    return (int64_t)done;
}

int files_write(uv_file file, int64_t offset, const void *bytes, size_t size_bytes)
{
    uv_fs_t request;
    uv_buf_t buffer = uv_buf_init((char *)bytes, (unsigned)size_bytes);
    int count = finished(&request, uv_fs_write(NULL, &request, file, &buffer, 1, offset, NULL));
    return count < 0 ? count : (size_t)count == size_bytes ? 0 : UV_ENOSPC;
}

int files_read_text(uv_file file, char *text, size_t size_bytes)
{
    int count = (int)files_read(file, 0, text, size_bytes - 1);
    text[count < 0 ? 0 : count] = '\0';
    return count < 0 ? count : 0;
}

int files_write_text(uv_file file, const char *text)
{
    return files_write(file, 0, text, strlen(text));
}

int files_truncate(uv_file file)
{
    uv_fs_t request;
    return finished(&request, uv_fs_ftruncate(NULL, &request, file, 0, NULL));
}

int files_sync(uv_file file)
{
    uv_fs_t request;
    return finished(&request, uv_fs_fsync(NULL, &request, file, NULL));
}

static int finished_stat(uv_fs_t *request, int rc, uv_stat_t *out)
{
    *out = rc == 0 ? request->statbuf : (uv_stat_t){0};
    return finished(request, rc);
}

int files_disk_space(const char *path, uint64_t *free_bytes, uint64_t *total_bytes)
{
    uv_fs_t request;
    int rc = uv_fs_statfs(NULL, &request, path, NULL);
    const uv_statfs_t *disk = request.ptr;
    *free_bytes = rc < 0 ? 0 : disk->f_bavail * disk->f_bsize;
    *total_bytes = rc < 0 ? 0 : disk->f_blocks * disk->f_bsize;
    uv_fs_req_cleanup(&request);
    return rc;
}

int files_stat(const char *path, uv_stat_t *out)
{
    uv_fs_t request;
    return finished_stat(&request, uv_fs_stat(NULL, &request, path, NULL), out);
}

int files_stat_link(const char *path, uv_stat_t *out)
{
    uv_fs_t request;
    return finished_stat(&request, uv_fs_lstat(NULL, &request, path, NULL), out);
}

int files_stat_open(uv_file file, uv_stat_t *out)
{
    uv_fs_t request;
    return finished_stat(&request, uv_fs_fstat(NULL, &request, file, NULL), out);
}

bool files_exists(const char *path)
{
    return files_stat(path, &(uv_stat_t){0}) == 0;
}

bool files_is_regular(const char *path)
{
    uv_stat_t status;
    return files_stat(path, &status) == 0 && (status.st_mode & S_IFMT) == S_IFREG;
}

bool files_is_folder(const char *path)
{
    uv_stat_t status;
    return files_stat(path, &status) == 0 && (status.st_mode & S_IFMT) == S_IFDIR;
}

bool files_is_program(const char *path)
{
    uv_fs_t request;
    return finished(&request, uv_fs_access(NULL, &request, path, X_OK, NULL)) == 0;
}

int files_check_writable(const char *path)
{
    uv_fs_t request;
    return finished(&request, uv_fs_access(NULL, &request, path, W_OK, NULL));
}

bool files_is_at(uv_file file, const char *path)
{
    uv_stat_t named, opened;
    return files_stat(path, &named) == 0 && files_stat_open(file, &opened) == 0 && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

int files_real_path(const char *path, char out[FILES_PATH_BYTES])
{
    uv_fs_t request;
    int rc = uv_fs_realpath(NULL, &request, path, NULL);
    return finished(&request, rc < 0 ? rc : files_path(out, "%s", (const char *)request.ptr));
}

int files_rename(const char *from, const char *to)
{
    uv_fs_t request;
    return finished(&request, uv_fs_rename(NULL, &request, from, to, NULL));
}

int files_replace(const char *from, const char *to)
{
    uv_stat_t old;
    uv_file file = files_open(from, UV_FS_O_RDWR);
    if (file < 0) return file;
    if (files_stat(to, &old) == 0) disk_copy_access(file, &old);
    int rc = files_sync(file);
    files_close(file);
    return rc < 0 ? rc : files_rename(from, to);
}

int files_remove(const char *path)
{
    uv_fs_t request;
    return finished(&request, uv_fs_unlink(NULL, &request, path, NULL));
}

int files_set_group(const char *path, uint64_t group)
{
    uv_fs_t request;
    return finished(&request, uv_fs_lchown(NULL, &request, path, (uv_uid_t)-1, (uv_gid_t)group, NULL));
}

bool files_next_entry(struct files_listing *l)
{
    uv_fs_t request;
    if (!l->dir) {
        if (uv_fs_opendir(NULL, &request, l->folder, NULL) >= 0) l->dir = request.ptr;
        uv_fs_req_cleanup(&request);
        if (!l->dir) return false;
    }
    uv_dirent_t entry;
    l->dir->dirents = &entry;
    l->dir->nentries = 1;
    for (bool fits = false; !fits;) {
        int count = uv_fs_readdir(NULL, &request, l->dir, NULL);
        fits = count == 1 && files_path(l->path, "%s/%s", l->folder, entry.name) == 0;
        if (finished(&request, count) != 1) return false;
    }
    uv_stat_t status;
    l->name = l->path + strlen(l->folder) + 1;
    l->is_folder =
        entry.type == UV_DIRENT_DIR || (entry.type == UV_DIRENT_UNKNOWN && files_stat_link(l->path, &status) == 0 &&
                                        (status.st_mode & S_IFMT) == S_IFDIR);
    return true;
}

void files_end_listing(struct files_listing *l)
{
    uv_fs_t request;
    if (l->dir) finished(&request, uv_fs_closedir(NULL, &request, l->dir, NULL));
}

static int make_dir(const char *path, int mode)
{
    uv_fs_t request;
    int rc = finished(&request, uv_fs_mkdir(NULL, &request, path, mode, NULL));
    if (rc == 0) return disk_sync_entry(path);
    return rc == UV_EEXIST ? 0 : rc;
}

int files_make_dirs(const char *path)
{
    int rc = make_dir(path, 0700);
    if (rc != UV_ENOENT) return rc;
    char parent[FILES_PATH_BYTES];
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        TRY(files_path(parent, "%.*s", (int)(slash - path), path));
        TRY(make_dir(parent, 0777));
    }
    return make_dir(path, 0700);
}
