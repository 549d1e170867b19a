#include "proto/os/symbol_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/base/error.h"
#include "proto/base/text.h"

enum { SMALLEST_SQLITE_PAGE_BYTES = 512, CHILD_STACK_BYTES = 64 << 10 };
enum content { CONTENT_SYMBOLS, CONTENT_OTHER, CONTENT_UNREADABLE };

static int read_content(void *path)
{
    char head[16] = "";
    long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
    if (fd < 0 || syscall(SYS_read, fd, head, sizeof head - 1) < 0) return CONTENT_UNREADABLE;
    bool known =
        text_starts_with(head, "\177ELF") || text_starts_with(head, "MZ") || text_starts_with(head, "Microsoft C/C++");
    return known ? CONTENT_SYMBOLS : CONTENT_OTHER;
}

/* Locks belong to a table of descriptors, and the child has its own. It shares our memory, so it is cheap and must run
 * no signal handler. It sends no SIGCHLD, so that other waits in this process do not see it. */
static int read_content_in_child(const char *path)
{
    alignas(16) char stack[CHILD_STACK_BYTES];
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status, child = clone(read_content, stack + sizeof stack, CLONE_VM | CLONE_VFORK, (void *)path);
    bool ended = child > 0 && waitpid(child, &status, __WCLONE) == child && WIFEXITED(status);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return ended ? WEXITSTATUS(status) : CONTENT_UNREADABLE;
}

static int refuse_session(const char *path, off_t size_bytes)
{
    /* The files that SQLite locks are whole pages, but for a new -shm of 3 bytes. That settles most of a search. */
    enum { NEW_SHM_BYTES = 3 };
    if (size_bytes % SMALLEST_SQLITE_PAGE_BYTES && size_bytes != NEW_SHM_BYTES) return 0;
    int content = read_content_in_child(path);
    return content == CONTENT_SYMBOLS ? 0 : content == CONTENT_OTHER ? UV_EILSEQ : UV_EACCES;
}

static uv_file open_checked(int handle, uv_stat_t *status)
{
    uv_fs_t request;
    int rc = uv_fs_fstat(NULL, &request, handle, NULL);
    *status = request.statbuf;
    uv_fs_req_cleanup(&request);
    if (rc < 0 || !S_ISREG(status->st_mode)) return UV_EFTYPE;
    /* Files in /proc pass for regular and empty, and some lose their contents to a reader. */
    if (status->st_size == 0) return UV_EOF;
    char path[SYMBOL_FILE_PATH_BYTES];
    symbol_file_path(handle, path);
    TRY(refuse_session(path, (off_t)status->st_size));
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return file >= 0 ? file : errno == ENOENT ? UV_ENOSYS : -errno;
}

uv_file symbol_file_open(const char *path, uv_stat_t *status)
{
    /* This opens no device and touches no lock, and keeps the file that is checked from being swapped for another. */
    int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0) return -errno;
    uv_file file = open_checked(handle, status);
    close(handle);
    return file;
}

uv_file symbol_file_create(const char *label)
{
    int file = memfd_create(label, MFD_CLOEXEC);
    return file < 0 ? -errno : file;
}

void symbol_file_path(uv_file file, char out[SYMBOL_FILE_PATH_BYTES])
{
    snprintf(out, SYMBOL_FILE_PATH_BYTES, "/proc/self/fd/%d", file);
}

void symbol_file_path_for_child(uv_file file, char out[SYMBOL_FILE_PATH_BYTES])
{
    /* Not getpid(): /proc may be that of another PID namespace. */
    char self[16] = "";
    if (readlink("/proc/self", self, sizeof self - 1) < 0) self[0] = '\0';
    snprintf(out, SYMBOL_FILE_PATH_BYTES, "/proc/%s/fd/%d", self, file);
}
