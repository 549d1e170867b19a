/* Time, threads and the facts about the process. It makes system calls directly, as the C library's wrappers
 * may be hooked or be cancellation points. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "agent/clock.h"
#include "agent/linux/gate.h"
#include "agent/linux/linux.h"
#include "agent/linux/pages.h"
#include "agent/linux/processor.h"
#include "agent/linux/socket.h"
#include "agent/settings.h"
#include "agent/warning.h"
#include "proto/base/text.h"

enum { KERNEL_SIGSET_BYTES = 8, SIGNAL_STACK_BYTES = 1 << 20 };

LINUX_THREAD_LOCAL struct platform_local linux_local;
LINUX_THREAD_LOCAL volatile unsigned char linux_heap_state;
static LINUX_THREAD_LOCAL void *signal_stack;

static uint64_t clock_shift_ns;

static struct {
    struct platform_process facts;
    char path[PATH_MAX], host[HOST_NAME_MAX + 1], command_line[16 << 10];
    struct stat error_file;
} process;

void linux_errand_begin(struct linux_errand *errand)
{
    sigset_t all;
    sigfillset(&all);
    errand->saved_errno = errno;
    errand->has_blocked = gate_enter(
        &(struct system_call){SYS_rt_sigprocmask, {SIG_BLOCK, (long)&all, (long)errand, KERNEL_SIGSET_BYTES}});
    if (errand->has_blocked) pthread_sigmask(SIG_BLOCK, &all, &errand->signals);
    errand->heap_state = linux_heap_state;
    linux_heap_state = HEAP_AGENT;
}

void linux_errand_end(const struct linux_errand *errand)
{
    linux_heap_state = errand->heap_state;
    if (errand->has_blocked) {
        pthread_sigmask(SIG_SETMASK, &errand->signals, NULL);
        gate_leave();
    }
    errno = errand->saved_errno;
}

uint64_t platform_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec + clock_shift_ns;
}

void linux_keep_clock_steady(uint64_t before_ns)
{
    uint64_t jump_ns = platform_now_ns() - before_ns;
    if (jump_ns > NS_PER_S) clock_shift_ns -= jump_ns;
}

size_t linux_read_file(const char *path, char *text, size_t capacity)
{
    long file = QUIET_SYSCALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    long length = file < 0 ? 0 : QUIET_SYSCALL(SYS_read, file, text, capacity - 1);
    if (file >= 0) QUIET_SYSCALL(SYS_close, file);
    if (length < 0) length = 0;
    text[length] = '\0';
    return (size_t)length;
}

/* The kernel tests the counter across cores at boot, keeps watching it, and leaves it if it fails. */
bool platform_counter_is_sound(void)
{
    static bool was_sound;
    char source[32];
    if (!linux_read_file("/sys/devices/system/clocksource/clocksource0/current_clocksource", source, sizeof source))
        return was_sound;
    if (strcmp(source, PROCESSOR_CLOCK_SOURCE "\n") != 0) return false;
    was_sound = was_sound || processor_has_counter();
    return was_sound;
}

uint64_t linux_status_number(const char *status, const char *label)
{
    const char *line = strstr(status, label);
    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

#define OWN_STATUS_PATH "/proc/thread-self/status"
#define SAMPLES_MISSING "some samples of the process's size are missing, because "

static const char *why_samples_are_missing(void)
{
    long file = QUIET_SYSCALL(SYS_openat, AT_FDCWD, OWN_STATUS_PATH, O_RDONLY | O_CLOEXEC);
    if (file >= 0) QUIET_SYSCALL(SYS_close, file);
    return file == -EMFILE || file == -ENFILE ? SAMPLES_MISSING
               "a limit on open files left the agent no descriptor to read /proc with"
                                              : SAMPLES_MISSING "the agent could no longer read /proc";
}

/* The process's own file has no figures once the main thread has ended. */
bool platform_memory(struct platform_memory *out)
{
    static char status[16 << 10];
    static uint64_t first_data_bytes;
    enum { USUAL_STACK_BYTES = 8 << 20 };
    linux_read_file(OWN_STATUS_PATH, status, sizeof status);
    out->resident_bytes = linux_status_number(status, "\nVmRSS:") << 10;
    out->private_bytes = (linux_status_number(status, "\nRssAnon:") + linux_status_number(status, "\nVmSwap:")) << 10;
    if (!first_data_bytes) first_data_bytes = linux_status_number(status, "\nVmData:") << 10;
    out->static_bytes = first_data_bytes + (linux_status_number(status, "\nVmStk:") << 10) +
                        linux_status_number(status, "\nThreads:") * USUAL_STACK_BYTES;
    if (!out->resident_bytes && first_data_bytes) warning_add_notice(KIND_ALL, why_samples_are_missing());
    return out->resident_bytes != 0;
}

bool linux_pages_are_mapped(void *address, size_t size_bytes)
{
    return QUIET_SYSCALL(SYS_msync, address, size_bytes, MS_ASYNC) == 0;
}

void platform_wait(atomic_uint *word, unsigned expected, uint64_t timeout_ns)
{
    struct timespec timeout = {(time_t)(timeout_ns / NS_PER_S), (long)(timeout_ns % NS_PER_S)};
    QUIET_SYSCALL(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, &timeout);
}

void platform_wake(atomic_uint *word)
{
    QUIET_SYSCALL(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

/* A thread's CPU clock is named after its id. Unlike gettid(), this gives the parent's in a child of vfork(), which
 * shares that thread's variables. */
uint64_t linux_thread_id(pthread_t thread)
{
    clockid_t clock;
    return pthread_getcpuclockid(thread, &clock) == 0 ? (uint32_t)~clock >> 3 : 0;
}

/* Without a stack for signals, a thread that overflows its own would die before the last events are delivered. */
static void lend_signal_stack(struct platform_thread *thread)
{
    stack_t current;
    if (QUIET_SYSCALL(SYS_sigaltstack, NULL, &current) < 0 || !(current.ss_flags & SS_DISABLE)) return;
    if (!thread->port_data) thread->port_data = pages_map_stack(SIGNAL_STACK_BYTES);
    if (!thread->port_data) return;
    signal_stack = thread->port_data;
    QUIET_SYSCALL(SYS_sigaltstack, &(stack_t){.ss_sp = signal_stack, .ss_size = SIGNAL_STACK_BYTES}, NULL);
}

bool linux_is_own_signal_stack(const void *base)
{
    return base && base == signal_stack;
}

void platform_thread_adopt(struct platform_thread *thread)
{
    thread->os_id = linux_thread_id(pthread_self());
    thread->name[0] = '\0';
    QUIET_SYSCALL(SYS_prctl, PR_GET_NAME, thread->name);
    if (platform_is_own_process()) lend_signal_stack(thread);
}

bool platform_thread_has_ended(const struct platform_thread *thread)
{
    return QUIET_SYSCALL(SYS_tgkill, process.facts.id, thread->os_id, 0) == -ESRCH;
}

bool platform_is_own_process(void)
{
    return (uint64_t)QUIET_SYSCALL(SYS_getpid) == process.facts.id;
}

/* The title may have closed its stderr and opened something else, or nobody may be reading it. */
static void write_if_still_stderr(long file, const char *line, size_t size_bytes)
{
    struct stat now;
    if (QUIET_SYSCALL(SYS_fstat, file, &now) < 0) return;
    if (now.st_dev != process.error_file.st_dev || now.st_ino != process.error_file.st_ino) return;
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
    long self = QUIET_SYSCALL(SYS_pidfd_open, process.facts.id, 0);
    if (self < 0) return false;
    long file = QUIET_SYSCALL(SYS_pidfd_getfd, self, STDERR_FILENO, 0);
    QUIET_SYSCALL(SYS_close, self);
    if (file < 0) return false;
    write_if_still_stderr(file, line, size_bytes);
    QUIET_SYSCALL(SYS_close, file);
    return true;
}

void linux_note_process(void)
{
    struct platform_process *facts = &process.facts;
    facts->id = (uint64_t)getpid();
    if (facts->path) return;

    QUIET_SYSCALL(SYS_fstat, STDERR_FILENO, &process.error_file);
    gethostname(process.host, sizeof process.host - 1);
    size_t length = linux_read_file("/proc/self/cmdline", process.command_line, sizeof process.command_line);
    for (size_t at = strlen(process.command_line) + 1; at < length && facts->argument_count < PLATFORM_MAX_ARGUMENTS;
         at += strlen(process.command_line + at) + 1)
        facts->arguments[facts->argument_count++] = process.command_line + at;
    bool has_path =
        QUIET_SYSCALL(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", process.path, sizeof process.path - 1) > 0;
    facts->path = has_path ? process.path : program_invocation_name;
    /* A program that runs itself again as /proc/self/exe is not called "exe". */
    const char *name = text_starts_with(process.command_line, "/proc/") ? "" : basename(process.command_line);
    if (*name && strcmp(name, basename(facts->path)) != 0) facts->started_as = name;
    facts->host = process.host;
    facts->os = "linux";
    facts->architecture = PROCESSOR_NAME;
    facts->page_bytes = (uint32_t)getpagesize();
}

const struct platform_process *platform_process(void)
{
    process.facts.has_other_malloc = linux_variant_hooks_other_malloc();
    return &process.facts;
}

const char *linux_program_name(void)
{
    return process.facts.started_as ? process.facts.started_as : basename(process.facts.path);
}

bool linux_program_is(const char *name)
{
    return strcmp(linux_program_name(), name) == 0 || strcmp(basename(process.facts.path), name) == 0;
}
