#include "agent/linux/os/filters.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <string.h>
#include <time.h>

#include "agent/base/clock.h"
#include "agent/linux/os/bpf.h"
#include "agent/linux/os/processor.h"

/* Never unmapped, as another thread may be running it. */
struct filter {
    const struct filter *older;
    size_t length;
    struct sock_filter program[];
};

static _Atomic(const struct filter *) newest;
static atomic_bool assumes_worst, spares_protection;
static atomic_uint calls_under_way;
static LINUX_THREAD_LOCAL unsigned own_calls_under_way;

enum verdict filters_judge(const struct filter *further, const struct system_call *call)
{
    if (assumes_worst) return spares_protection && call->number == SYS_mprotect ? VERDICT_ALLOWED : VERDICT_FATAL;
    struct seccomp_data data = {.nr = (int)call->number, .arch = PROCESSOR_AUDIT_ARCH};
    memcpy(data.args, call->arguments, sizeof data.args);
    enum verdict worst = VERDICT_ALLOWED;
    for (const struct filter *filter = further ? further : newest; filter; filter = filter->older) {
        uint32_t result = bpf_run(filter->program, filter->length, &data), action = result & SECCOMP_RET_ACTION_FULL;
        if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG) continue;
        /* An error number of 0 feigns success. */
        if (action != SECCOMP_RET_ERRNO || !(result & SECCOMP_RET_DATA)) return VERDICT_FATAL;
        worst = VERDICT_REFUSED;
    }
    return worst;
}

bool filters_exist(void)
{
    return assumes_worst || newest;
}

unsigned filters_count(void)
{
    unsigned count = 0;
    for (const struct filter *filter = newest; filter; filter = filter->older) count++;
    return count;
}

bool filters_forbid_everything(void)
{
    return assumes_worst;
}

bool filters_begin_call(const struct system_call *call)
{
    own_calls_under_way++;
    calls_under_way++;
    if (!filters_exist() || filters_judge(NULL, call) == VERDICT_ALLOWED) return true;
    filters_end_call();
    return false;
}

void filters_end_call(void)
{
    calls_under_way--;
    own_calls_under_way--;
}

struct filter *filters_copy(const struct sock_fprog *program)
{
    size_t program_bytes = program->len * sizeof *program->filter;
    struct filter *filter = platform_map(sizeof *filter + program_bytes);
    if (!filter) return NULL;
    filter->older = newest;
    filter->length = program->len;
    memcpy(filter->program, program->filter, program_bytes);
    return filter;
}

void filters_add(struct filter *filter)
{
    newest = filter;
}

void filters_remove_last(void)
{
    newest = atomic_load(&newest)->older;
}

void filters_assume_worst(void)
{
    assumes_worst = true;
}

void filters_assume_worst_but_mprotect(void)
{
    spares_protection = true;
    filters_assume_worst();
}

void filters_await_calls(void)
{
    enum { MAX_PAUSES = 1000 };
    struct timespec pause = {.tv_nsec = NS_PER_S / MAX_PAUSES};
    unsigned count;
    for (int i = 0; i < MAX_PAUSES && (count = calls_under_way) > own_calls_under_way; i++)
        processor_system_call(SYS_futex, (long[6]){(long)&calls_under_way, FUTEX_WAIT_PRIVATE, count, (long)&pause});
}

void filters_forget_calls(void)
{
    calls_under_way = own_calls_under_way;
}

long __wrap_syscall(long number, ...);
long __wrap_syscall(long number, ...)
{
    enum { MAX_ERRNO = 4095 };
    struct system_call call = {.number = number};
    va_list more;
    va_start(more, number);
    for (int i = 0; i < 6; i++) call.arguments[i] = va_arg(more, long);
    va_end(more);

    long result = -EPERM;
    if (filters_begin_call(&call)) {
        /* The sender sleeps for long in these, and is never left running under a filter that forbids them. */
        bool is_sleep = linux_local.is_agent && (number == SYS_futex || number == PROCESSOR_POLL_CALL);
        if (is_sleep) filters_end_call();
        result = processor_system_call(number, call.arguments);
        if (!is_sleep) filters_end_call();
    }
    if (result >= 0 || result < -MAX_ERRNO) return result;
    errno = (int)-result;
    return -1;
}
