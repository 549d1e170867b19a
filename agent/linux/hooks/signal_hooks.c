/* The calls that set and read signal actions. The title sees what it set, never the handlers of signals.c. */
#include <errno.h>

#include "agent/linux/next.h"

static void guard(int number)
{
    int saved_errno = errno;
    linux_guard_signal(number);
    errno = saved_errno;
}

LINUX_EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    if (next()->sigaction(number, action, old) < 0) return -1;
    if (old) linux_disguise_action(number, old);
    if (action) guard(number);
    return 0;
}

static sighandler_t after_signal(int number, sighandler_t old_handler)
{
    if (old_handler == SIG_ERR) return SIG_ERR;
    struct sigaction old = {.sa_handler = old_handler};
    linux_disguise_action(number, &old);
    guard(number);
    return old.sa_handler;
}

LINUX_EXPORT sighandler_t signal(int number, sighandler_t handler)
{
    return after_signal(number, next()->signal(number, handler));
}

LINUX_EXPORT sighandler_t sysv_signal(int number, sighandler_t handler)
{
    return after_signal(number, next()->sysv_signal(number, handler));
}

/* What signal() becomes under a strict -std=c11, and under old X/Open settings. */
LINUX_EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    return after_signal(number, next()->sysv_signal(number, handler));
}

LINUX_EXPORT sighandler_t bsd_signal(int number, sighandler_t handler)
{
    return after_signal(number, next()->signal(number, handler));
}

LINUX_EXPORT int sigaltstack(const stack_t *stack, stack_t *old)
{
    if (next()->sigaltstack(stack, old) < 0) return -1;
    if (old && linux_is_own_signal_stack(old->ss_sp)) *old = (stack_t){.ss_flags = SS_DISABLE};
    return 0;
}
