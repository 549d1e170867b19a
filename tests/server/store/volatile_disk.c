/* Preloaded, keeps what a disk would hold after a power cut: each file and folder as it was at its last sync. It lies
 * below SQLite's VFS, so that it also sees renames and heapwire's own syncs. VOLATILE_DISK names a folder for:
 *
 *   synced-INODE   a file's bytes, or a folder's entries as lines of "INODE NAME"
 *   cached-INODE   a link to the file, which also keeps its inode from being used again
 *   slow           made by the test: each sync then makes waiting-*, and waits until either is removed
 *   broken         made by the test: each sync then fails */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static char *path_of(char path[PATH_MAX], const char *name, uintmax_t number)
{
    snprintf(path, PATH_MAX, number ? "%s/%s-%ju" : "%s/%s", getenv("VOLATILE_DISK"), name, number);
    return path;
}

static bool exists(const char *name, uintmax_t number)
{
    char path[PATH_MAX];
    return access(path_of(path, name, number), F_OK) == 0;
}

static void list_folder(int folder, int out)
{
    char path[PATH_MAX];
    DIR *entries = fdopendir(openat(folder, ".", O_RDONLY | O_CLOEXEC));
    if (!entries) abort();
    for (const struct dirent *entry; (entry = readdir(entries));) {
        struct stat status;
        if (fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0) continue;
        (void)!linkat(folder, entry->d_name, AT_FDCWD, path_of(path, "cached", status.st_ino), 0);
        dprintf(out, "%ju %s\n", (uintmax_t)status.st_ino, entry->d_name);
    }
    closedir(entries);
}

/* Through the caller's descriptor, since closing another would drop SQLite's locks. */
static void copy_file(int file, const struct stat *status, int out)
{
    char path[PATH_MAX], own_path[32];
    snprintf(own_path, sizeof own_path, "/proc/self/fd/%d", file);
    (void)!linkat(AT_FDCWD, own_path, AT_FDCWD, path_of(path, "cached", status->st_ino), AT_SYMLINK_FOLLOW);
    for (off_t at = 0; at < status->st_size && sendfile(out, file, &at, (size_t)(status->st_size - at)) > 0;) continue;
}

static void wait_if_slow(uintmax_t thread)
{
    char path[PATH_MAX];
    if (!exists("slow", 0)) return;
    close(open(path_of(path, "waiting", thread), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    while (exists("slow", 0) && exists("waiting", thread)) usleep(1000);
    unlink(path);
}

int fsync(int file)
{
    char draft_path[PATH_MAX], path[PATH_MAX];
    struct stat status;
    uintmax_t thread = (uintmax_t)gettid();
    if (exists("broken", 0)) {
        errno = EIO;
        return -1;
    }
    int out = open(path_of(draft_path, "draft", thread), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (out < 0 || fstat(file, &status) < 0) abort();
    if (S_ISDIR(status.st_mode))
        list_folder(file, out);
    else
        copy_file(file, &status, out);
    close(out);
    wait_if_slow(thread);
    return rename(draft_path, path_of(path, "synced", status.st_ino));
}

int fdatasync(int file)
{
    return fsync(file);
}
