#include "proto/os/files.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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
    return finished(&request, uv_fs_open(NULL, &request, path, flags, 0, NULL));
}

uv_file files_open_or_create(const char *path, enum folder_content content)
{
    for (;;) {
        uv_file file = files_open(path, UV_FS_O_RDWR);
        if (file != UV_ENOENT) return file;
        file = folder_create_file(path, content);
        if (file != UV_EEXIST) return file;
    }
}

void files_close(uv_file file)
{
    uv_fs_t request;
    finished(&request, uv_fs_close(NULL, &request, file, NULL));
}

int files_read_text(uv_file file, char *text, size_t size_bytes)
{
    uv_fs_t request;
    uv_buf_t buffer = uv_buf_init(text, (unsigned)size_bytes - 1);
    int count = finished(&request, uv_fs_read(NULL, &request, file, &buffer, 1, 0, NULL));
    text[count < 0 ? 0 : count] = '\0';
    return count < 0 ? count : 0;
}

int files_write_text(uv_file file, const char *text)
{
    uv_fs_t request;
    uv_buf_t buffer = uv_buf_init((char *)text, (unsigned)strlen(text));
    int count = finished(&request, uv_fs_write(NULL, &request, file, &buffer, 1, 0, NULL));
    if (count < 0) return count;
    return (size_t)count == buffer.len ? 0 : UV_ENOSPC;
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

int files_stat(const char *path, uv_stat_t *out)
{
    uv_fs_t request;
    int rc = uv_fs_stat(NULL, &request, path, NULL);
    *out = rc == 0 ? request.statbuf : (uv_stat_t){0};
    return finished(&request, rc);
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

int files_check_writable(const char *path)
{
    uv_fs_t request;
    return finished(&request, uv_fs_access(NULL, &request, path, W_OK, NULL));
}

bool files_is_at(uv_file file, const char *path)
{
    uv_fs_t request;
    uv_stat_t named;
    if (files_stat(path, &named) < 0) return false;
    bool same = uv_fs_fstat(NULL, &request, file, NULL) == 0 && request.statbuf.st_dev == named.st_dev &&
                request.statbuf.st_ino == named.st_ino;
    uv_fs_req_cleanup(&request);
    return same;
}

int files_real_path(const char *path, char out[FILES_PATH_BYTES])
{
    uv_fs_t request;
    int rc = uv_fs_realpath(NULL, &request, path, NULL);
    return finished(&request, rc < 0 ? rc : files_path(out, "%s", (const char *)request.ptr));
}

/* Only root can keep the owner. The mode is not kept without the group, which it was meant for. */
static void copy_access(uv_file file, const uv_stat_t *old)
{
    uv_fs_t request;
    uv_uid_t owner = geteuid() == 0 ? (uv_uid_t)old->st_uid : (uv_uid_t)-1;
    if (finished(&request, uv_fs_fchown(NULL, &request, file, owner, (uv_gid_t)old->st_gid, NULL)) == 0)
        finished(&request, uv_fs_fchmod(NULL, &request, file, (int)(old->st_mode & 0777), NULL));
}

int files_replace(const char *from, const char *to)
{
    uv_fs_t request;
    uv_stat_t old;
    uv_file file = files_open(from, UV_FS_O_RDWR);
    if (file < 0) return file;
    if (files_stat(to, &old) == 0) copy_access(file, &old);
    int rc = files_sync(file);
    files_close(file);
    return rc < 0 ? rc : finished(&request, uv_fs_rename(NULL, &request, from, to, NULL));
}

int files_remove(const char *path)
{
    uv_fs_t request;
    return finished(&request, uv_fs_unlink(NULL, &request, path, NULL));
}

static int make_dir(const char *path, int mode)
{
    uv_fs_t request;
    int rc = finished(&request, uv_fs_mkdir(NULL, &request, path, mode, NULL));
    if (rc == 0) return folder_sync_entry(path);
    return rc == UV_EEXIST ? 0 : rc;
}

int files_make_dirs(const char *path)
{
    int rc = make_dir(path, 0700);
    if (rc != UV_ENOENT) return rc;
    char parent[FILES_PATH_BYTES];
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        rc = files_path(parent, "%.*s", (int)(slash - path), path);
        if (rc == 0) rc = make_dir(parent, 0777);
        if (rc < 0) return rc;
    }
    return make_dir(path, 0700);
}
