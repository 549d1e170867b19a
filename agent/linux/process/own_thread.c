#include "agent/linux/process/own_thread.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/base/clock.h"
#include "agent/linux/confine/needs.h"
#include "agent/linux/os/pages.h"
#include "agent/linux/os/thread.h"

const char *own_thread_start(struct own_thread *thread, void *(*run)(void *))
{
    if (needs_forbidden_call(NULL, JOB_THREAD)) return "a seccomp filter forbids it";
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    /* Of the usual size, as it holds the title's thread-local variables too. The C library would put it among the
     * title's mappings, where mlockall() would count it. */
    if (!thread->stack) {
        pthread_attr_getstacksize(&attributes, &thread->stack_bytes);
        thread->stack = pages_map_stack(thread->stack_bytes);
    }
    bool has_stack = thread->stack && pthread_attr_setstack(&attributes, thread->stack, thread->stack_bytes) == 0;
    int error = has_stack ? pthread_create(&thread->handle, &attributes, run, NULL) : ENOMEM;
    pthread_attr_destroy(&attributes);
    thread->os_id = error ? 0 : thread_id_of(thread->handle);
    if (error == EINVAL) return "Linux allows none while new processes are to be in another PID or time namespace";
    return error ? strerror(error) : NULL;
}

void own_thread_join(struct own_thread *thread)
{
    if (!thread->os_id) return;
    pthread_join(thread->handle, NULL);
    /* That returns while the thread is still on its way out. A debugger can keep it there, so there is a limit. */
    uint64_t deadline_ns = platform_now_ns() + 2 * NS_PER_S;
    atomic_uint never = 0;
    while (syscall(SYS_tgkill, platform_process()->id, thread->os_id, 0L) == 0 && platform_now_ns() < deadline_ns)
        platform_wait(&never, 0, NS_PER_MS / 50);
    /* Its id goes a moment before its place among the threads, under a lock that this call takes too. */
    uint64_t pending;
    syscall(SYS_rt_sigpending, &pending, sizeof pending);
    thread->os_id = 0;
}
