#include "agent/linux/confine/needs.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

#include "agent/base/clock.h"
#include "agent/linux/io/output.h"
#include "agent/linux/io/socket.h"
#include "agent/linux/os/filters.h"
#include "agent/linux/os/processor.h"

/* Descriptors, addresses and sizes vary, so any will do. Filters look at flags and operations. */
enum {
    ANY = 1 << 12,
    THREAD_FLAGS = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | CLONE_SETTLS |
                   CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID,
};

// clang-format off
#define NEED(jobs, name, ...) {jobs, VERDICT_ALLOWED, #name, {SYS_##name, {__VA_ARGS__}}}
#define MAY_FAIL(jobs, name, ...) {jobs, VERDICT_REFUSED, #name, {SYS_##name, {__VA_ARGS__}}}
// clang-format on

static const struct {
    unsigned jobs;
    enum verdict worst;
    const char *name;
    struct system_call call;
} needs[] = {
    NEED(JOB_SOCKET, sendto, ANY, ANY, ANY, MSG_NOSIGNAL),
    NEED(JOB_SOCKET, recvfrom, ANY, ANY, ANY),
    {JOB_SOCKET, VERDICT_ALLOWED, "poll", {PROCESSOR_POLL_CALL, {ANY, 1, ANY}}},
    NEED(JOB_FILE, pwrite64, ANY, ANY, ANY, ANY),
    NEED(JOB_RECORD, close, ANY),
    NEED(JOB_RECORD, mmap, ANY, ANY, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1),
    NEED(JOB_RECORD, futex, ANY, FUTEX_WAIT_PRIVATE, 0, ANY),
    NEED(JOB_RECORD, futex, ANY, FUTEX_WAKE_PRIVATE, ANY),
    NEED(JOB_RECORD, futex, ANY, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, ANY), /* pthread_join() */
    NEED(JOB_RECORD, futex, ANY, FUTEX_WAIT, ANY),                               /* That of an older glibc. */
    NEED(JOB_RECORD, getpid, 0),
    NEED(JOB_RECORD, rt_sigprocmask, SIG_BLOCK, ANY, ANY, 8),
    NEED(JOB_RECORD, rt_sigprocmask, SIG_SETMASK, ANY, 0, 8),
    NEED(JOB_RECORD, rt_sigprocmask, -1, ANY, 0, 8), /* platform_is_readable() */
    NEED(JOB_RECORD, exit, 0),

    NEED(JOB_SIGNALS, rt_sigaction, SIGSEGV, ANY, ANY, 8),
    NEED(JOB_SIGNALS, gettid, 0),
    NEED(JOB_SIGNALS | JOB_SET_IDS, tgkill, ANY, ANY, SIGSEGV),
    NEED(JOB_SIGNALS | JOB_SET_IDS, rt_sigreturn, 0),

    NEED(JOB_THREAD, clone, THREAD_FLAGS, ANY, ANY, ANY, ANY),
    MAY_FAIL(JOB_THREAD, clone3, ANY, ANY),
    MAY_FAIL(JOB_THREAD, set_robust_list, ANY, 24),
    NEED(JOB_THREAD, rseq, ANY, 32),
    NEED(JOB_SHARED_SOCKET, fstat, ANY, ANY),

    MAY_FAIL(JOB_START, socket, AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC),
    MAY_FAIL(JOB_START, socket, AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC),
    MAY_FAIL(JOB_START, connect, ANY, ANY, ANY),
    MAY_FAIL(JOB_START, setsockopt, ANY, SOL_TCP, TCP_NODELAY, ANY, sizeof(int)),
    MAY_FAIL(JOB_START, getsockopt, ANY, SOL_SOCKET, SO_ERROR, ANY, ANY),
    MAY_FAIL(JOB_START, getsockname, ANY, ANY, ANY),
    MAY_FAIL(JOB_START, getpeername, ANY, ANY, ANY),
    MAY_FAIL(JOB_START, getrandom, ANY, ANY, 1),
    MAY_FAIL(JOB_START, ioctl, ANY, SIOCOUTQ, ANY),
    MAY_FAIL(JOB_START, fcntl, ANY, F_GETSIG),
    MAY_FAIL(JOB_START, close_range, 0, ~0U, 2),
    MAY_FAIL(JOB_START, openat, AT_FDCWD, ANY, O_RDONLY | O_CLOEXEC),
    MAY_FAIL(JOB_START, read, ANY, ANY, ANY),
    MAY_FAIL(JOB_START, pread64, ANY, ANY, ANY),
    MAY_FAIL(JOB_START, getdents64, ANY, ANY, ANY),
    MAY_FAIL(JOB_START, newfstatat, AT_FDCWD, ANY, ANY),
    MAY_FAIL(JOB_START, readlinkat, AT_FDCWD, ANY, ANY, ANY),
    MAY_FAIL(JOB_START, fstatfs, ANY, ANY),
    MAY_FAIL(JOB_START, capget, ANY, ANY),
    MAY_FAIL(JOB_START, faccessat, AT_FDCWD, ANY, X_OK),
    MAY_FAIL(JOB_START, getxattr, ANY, ANY),
    MAY_FAIL(JOB_START, getuid, 0),
    MAY_FAIL(JOB_START, geteuid, 0),
    MAY_FAIL(JOB_START, getgid, 0),
    MAY_FAIL(JOB_START, getegid, 0),
    MAY_FAIL(JOB_START, write, ANY, ANY, ANY),
    MAY_FAIL(JOB_START, uname, ANY),
    MAY_FAIL(JOB_START, mprotect, ANY, ANY, PROT_NONE),
    MAY_FAIL(JOB_START, mprotect, ANY, ANY, PROT_READ | PROT_EXEC),
    MAY_FAIL(JOB_START, mprotect, ANY, ANY, PROT_READ | PROT_WRITE | PROT_EXEC),
    MAY_FAIL(JOB_START, mmap, 0, ANY, PROT_READ, MAP_PRIVATE, ANY),
    MAY_FAIL(JOB_START, munmap, ANY, ANY),
    MAY_FAIL(JOB_START, madvise, ANY, ANY, MADV_WIPEONFORK),
    MAY_FAIL(JOB_START, msync, ANY, ANY, MS_ASYNC),
    MAY_FAIL(JOB_START, msync, ANY, ANY, MS_ASYNC | MS_INVALIDATE),
    MAY_FAIL(JOB_START, nanosleep, ANY),
    MAY_FAIL(JOB_START, sigaltstack, ANY, ANY),
    MAY_FAIL(JOB_START, prctl, PR_SET_NAME, ANY),
    MAY_FAIL(JOB_START, prctl, PR_GET_NAME, ANY),
    MAY_FAIL(JOB_START, rt_tgsigqueueinfo, ANY, ANY, SIGSEGV, ANY),
    MAY_FAIL(JOB_START, pidfd_open, ANY),
    MAY_FAIL(JOB_START, pidfd_getfd, ANY, 2),
    MAY_FAIL(JOB_START, getrusage, ANY, ANY),
    MAY_FAIL(JOB_START, waitid, 0, 0, ANY, ANY),

    MAY_FAIL(JOB_FILE_START, openat, AT_FDCWD, ANY, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_CREAT | O_EXCL, 0600),
    MAY_FAIL(JOB_FILE_START, openat, AT_FDCWD, ANY, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0600),
    MAY_FAIL(JOB_FILE_START, getcwd, ANY, ANY),
    MAY_FAIL(JOB_FILE_START, prlimit64, 0, RLIMIT_FSIZE, 0, ANY),
    MAY_FAIL(JOB_FILE_START, clock_gettime, CLOCK_REALTIME, ANY),

    NEED(JOB_SURVEY, openat, AT_FDCWD, ANY, O_RDONLY | O_CLOEXEC),
    NEED(JOB_SURVEY, read, ANY, ANY, ANY),
    NEED(JOB_SURVEY, pread64, ANY, ANY, ANY),
    NEED(JOB_SURVEY, newfstatat, AT_FDCWD, ANY, ANY),
    NEED(JOB_SURVEY, munmap, ANY, ANY),

    NEED(JOB_TRACE, clone, NEEDS_TRACER_FLAGS, ANY),
    NEED(JOB_TRACE, prctl, PR_SET_PDEATHSIG, SIGKILL),
    NEED(JOB_TRACE, getppid, 0),
    NEED(JOB_TRACE, gettid, 0),
    NEED(JOB_TRACE, lseek, ANY, 0, SEEK_SET),
    NEED(JOB_TRACE, getdents64, ANY, ANY, ANY),
    NEED(JOB_TRACE, ptrace, PTRACE_SEIZE, ANY),
    NEED(JOB_TRACE, ptrace, PTRACE_DETACH, ANY),
    NEED(JOB_TRACE, wait4, ANY, ANY, WNOHANG | __WALL),
    NEED(JOB_TRACE, nanosleep, ANY),
};

const char *needs_forbidden_call(const struct filter *further, unsigned jobs)
{
    if (!further && !filters_exist()) return NULL;
    jobs &= ~(unsigned)(JOB_SOCKET | JOB_FILE | JOB_FILE_START);
    if (jobs & JOB_RECORD) jobs |= output_is_wanted() ? JOB_FILE : JOB_SOCKET;
    if ((jobs & JOB_START) && output_is_wanted()) jobs |= JOB_FILE_START;
    if ((jobs & JOB_RECORD) && !socket_is_isolated()) jobs |= JOB_SHARED_SOCKET;
    for (size_t i = 0; i < sizeof needs / sizeof *needs; i++)
        if ((needs[i].jobs & jobs) && filters_judge(further, &needs[i].call) > needs[i].worst) return needs[i].name;
    /* The vDSO asks the kernel for the time where it cannot use the cycle counter. */
    bool may_ask_time = (jobs & JOB_RECORD) && atomic_load(&clock_os_offset);
    struct system_call get_time = {SYS_clock_gettime, {CLOCK_MONOTONIC, ANY}};
    return may_ask_time && filters_judge(further, &get_time) != VERDICT_ALLOWED ? "clock_gettime" : NULL;
}

bool needs_bar_agent(void)
{
    return needs_forbidden_call(NULL, ~(unsigned)(JOB_SURVEY | JOB_TRACE)) != NULL;
}
