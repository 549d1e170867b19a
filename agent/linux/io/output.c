#include "agent/linux/io/output.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

#include "agent/base/clock.h"
#include "agent/file/port.h"
#include "agent/linux/io/socket.h"
#include "agent/linux/os/filters.h"

static bool is_wanted;

void output_prepare(struct settings *settings)
{
    static char folder[sizeof settings->output];
    is_wanted = settings->output[0] != '\0';
    settings->output_pid = settings->root_pid ? settings->root_pid : platform_process()->id;
    if (!is_wanted || settings->output[0] == '/') return;
    if (QUIET_SYSCALL(SYS_getcwd, folder, sizeof folder) <= 0 || folder[0] != '/') return;
    size_t folder_length = folder[1] ? strlen(folder) : 0, name_bytes = strlen(settings->output) + 1;
    if (folder_length + 1 + name_bytes > sizeof settings->output) return;
    memmove(settings->output + folder_length + 1, settings->output, name_bytes);
    memcpy(settings->output, folder, folder_length);
    settings->output[folder_length] = '/';
}

bool output_is_wanted(void)
{
    return is_wanted;
}

static bool open_as_connection(const char *path, long flags)
{
    int file = (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_RDWR | O_CLOEXEC | O_NOFOLLOW, 0600L);
    if (file >= 0) socket_replace(file);
    return file >= 0;
}

const char *platform_file_create(const char *path, bool *is_taken)
{
    bool is_made = open_as_connection(path, O_CREAT | O_EXCL);
    *is_taken = !is_made && errno == EEXIST;
    return is_made ? NULL : strerror(errno);
}

bool platform_file_reopen(const char *path, void *start, size_t start_bytes, uint64_t *size_bytes)
{
    struct stat named, opened;
    /* Merely opening a pipe or a device can do something. */
    if (syscall(SYS_newfstatat, AT_FDCWD, path, &named, (long)AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(named.st_mode) ||
        !open_as_connection(path, O_NONBLOCK | O_NOCTTY))
        return false;
    if (syscall(SYS_fstat, socket_descriptor(), &opened) == 0 && opened.st_uid == (uid_t)syscall(SYS_geteuid) &&
        syscall(SYS_pread64, socket_descriptor(), start, start_bytes, 0L) == (long)start_bytes) {
        *size_bytes = (uint64_t)opened.st_size;
        return true;
    }
    socket_close();
    return false;
}

const char *platform_file_write(uint64_t offset, const void *bytes, size_t size_bytes)
{
    /* The kernel would raise SIGXFSZ. */
    struct rlimit limit;
    if (syscall(SYS_prlimit64, 0L, (long)RLIMIT_FSIZE, NULL, &limit) == 0 && offset + size_bytes > limit.rlim_cur)
        return "the file has reached the title's limit on sizes (ulimit -f)";
    for (size_t done = 0; done < size_bytes;) {
        if (socket_descriptor() < 0) return "the title has closed the file";
        long count =
            syscall(SYS_pwrite64, socket_descriptor(), (const char *)bytes + done, size_bytes - done, offset + done);
        if (count == 0 || (count < 0 && errno != EINTR)) return strerror(count ? errno : ENOSPC);
        if (count > 0) done += (size_t)count;
    }
    return NULL;
}

void platform_file_close(void)
{
    socket_close();
}

void platform_file_idle(unsigned timeout_ms)
{
    atomic_uint never = 0;
    if (timeout_ms) platform_wait(&never, 0, timeout_ms * NS_PER_MS);
}

uint64_t platform_unix_ns(void)
{
    struct timespec now = {0};
    syscall(SYS_clock_gettime, (long)CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}
