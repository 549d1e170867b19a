#include "agent/stack/os.h"

#include "agent/platform.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Returns the call's error, or 0. The C library's wrappers may be hooked or be cancellation points. */
static int quiet_syscall(long number, long first, long second, long third, long fourth)
{
    int saved = errno;
    int error = syscall(number, first, second, third, fourth) < 0 ? errno : 0;
    errno = saved;
    return error;
}

void *os_map(size_t size_bytes)
{
    int saved = errno;
    void *pages = platform_map(size_bytes);
    errno = saved;
    return pages;
}

void *os_map_table(size_t size_bytes)
{
    size_t slack_bytes = size_bytes < OS_HUGE_PAGE_BYTES ? 0 : OS_HUGE_PAGE_BYTES;
    char *pages = os_map(size_bytes + slack_bytes);
    if (!pages) return NULL;
    if (slack_bytes) {
        pages += (0 - (uintptr_t)pages) % OS_HUGE_PAGE_BYTES;
        quiet_syscall(SYS_madvise, (long)pages, (long)size_bytes, MADV_HUGEPAGE, 0);
    }
    /* Otherwise a page that is read and then written faults twice. Kernels before 5.14 refuse this, at no harm. */
    enum { POPULATE_WRITE = 23 };
    quiet_syscall(SYS_madvise, (long)pages, (long)size_bytes, POPULATE_WRITE, 0);
    return pages;
}

void os_discard(void *pages, size_t size_bytes)
{
    quiet_syscall(SYS_madvise, (long)pages, (long)size_bytes, MADV_DONTNEED, 0);
}

bool os_is_readable(uintptr_t address)
{
    /* The kernel copies the signal set in before it refuses the operation, so the error tells which failed. */
    enum { NO_SUCH_OPERATION = -1, SIGNAL_SET_BYTES = 8 };
    int error =
        address ? quiet_syscall(SYS_rt_sigprocmask, NO_SUCH_OPERATION, (long)address, 0, SIGNAL_SET_BYTES) : EFAULT;
    return error != EFAULT && error != EPERM;
}

void os_sleep_briefly(void)
{
    static const struct timespec duration = {.tv_nsec = 20000};
    quiet_syscall(SYS_nanosleep, (long)&duration, 0, 0, 0);
}

uintptr_t os_thread(void)
{
    return (uintptr_t)pthread_self();
}

long os_process(void)
{
    return syscall(SYS_getpid);
}
