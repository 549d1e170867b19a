#include "agent/linux/hooks/process_hooks.h"

#include "agent/linux/interpose/next.h"
#include "agent/linux/os/thread.h"
#include "agent/linux/process/process.h"
#include "agent/record/threads.h"
#include "agent/stack/stack.h"

static int quick_exit_status;

static void at_quick_exit_last(void)
{
    process_finish_exit(quick_exit_status);
}

void process_hooks_watch_quick_exit(void)
{
    at_quick_exit(at_quick_exit_last);
}

/* Another library's constructor can call these before the agent's own has run. */
LINUX_EXPORT void exit(int status)
{
    platform_launch();
    next()->exit(status);
    __builtin_unreachable();
}

LINUX_EXPORT int on_exit(void (*handler)(int status, void *argument), void *argument)
{
    platform_launch();
    return next()->on_exit(handler, argument);
}

LINUX_EXPORT void quick_exit(int status)
{
    platform_launch();
    if (process_is_recording()) quick_exit_status = status;
    next()->quick_exit(status);
    __builtin_unreachable();
}

LINUX_EXPORT void _exit(int status)
{
    process_finish_exit(status);
    next()->_exit(status);
    __builtin_unreachable();
}

LINUX_EXPORT void _Exit(int status)
{
    _exit(status);
}

/* dlopen() has no hook, as it looks at who called it to find a RUNPATH. */
LINUX_EXPORT int dlclose(void *handle)
{
    if (!process_is_recording()) return next()->dlclose(handle);
    stack_unload_begin();
    int result = next()->dlclose(handle);
    stack_unload_end();
    return result;
}

LINUX_EXPORT int pthread_setname_np(pthread_t thread, const char *name)
{
    int error = next()->pthread_setname_np(thread, name);
    if (!error) threads_rename(thread_id_of(thread), name);
    return error;
}
