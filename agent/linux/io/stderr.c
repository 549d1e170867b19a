#include "agent/linux/io/stderr.h"

#include <signal.h>
#include <sys/stat.h>

#include "agent/linux/io/socket.h"
#include "agent/linux/os/filters.h"
#include "agent/platform.h"

static struct stat first_file;

void stderr_note_file(void)
{
    static bool is_noted;
    if (!is_noted) QUIET_SYSCALL(SYS_fstat, STDERR_FILENO, &first_file);
    is_noted = true;
}

/* The title may have closed its stderr and opened something else, or nobody may be reading it. */
static void write_if_still_stderr(long file, const char *line, size_t size_bytes)
{
    struct stat now;
    if (QUIET_SYSCALL(SYS_fstat, file, &now) < 0) return;
    if (now.st_dev != first_file.st_dev || now.st_ino != first_file.st_ino) return;
    uint64_t broken_pipe = 1U << (SIGPIPE - 1), before;
    QUIET_SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &broken_pipe, &before, KERNEL_SIGSET_BYTES);
    if (QUIET_SYSCALL(SYS_write, file, line, size_bytes) == -EPIPE)
        QUIET_SYSCALL(SYS_rt_sigtimedwait, &broken_pipe, NULL, &(struct timespec){0}, KERNEL_SIGSET_BYTES);
    QUIET_SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, KERNEL_SIGSET_BYTES);
}

bool platform_print(const char *line, size_t size_bytes)
{
    if (!linux_local.is_agent || !socket_is_isolated()) {
        write_if_still_stderr(STDERR_FILENO, line, size_bytes);
        return true;
    }
    long self = QUIET_SYSCALL(SYS_pidfd_open, platform_process()->id, 0);
    if (self < 0) return false;
    long file = QUIET_SYSCALL(SYS_pidfd_getfd, self, STDERR_FILENO, 0);
    QUIET_SYSCALL(SYS_close, self);
    if (file < 0) return false;
    write_if_still_stderr(file, line, size_bytes);
    QUIET_SYSCALL(SYS_close, file);
    return true;
}
