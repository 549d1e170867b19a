/* A process whose main thread leaves by pthread_exit() ends with its last thread, and the sender must not count as
 * one. The sender cannot call exit() in their place, as the title's descriptors would be gone by then. So a further
 * thread, made only in that case, keeps them open and waits to be the last. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/clock.h"
#include "agent/linux/lineage.h"
#include "agent/linux/linux.h"
#include "agent/linux/own_thread.h"
#include "agent/linux/sender_thread.h"

#define POLL_NS (10 * NS_PER_MS)

static pthread_key_t main_thread_key;
static atomic_bool has_key, main_thread_left;
static struct own_thread keeper;
static atomic_uint must_stop;

unsigned linux_thread_count(void)
{
    /* The folder has a link for each thread and two of its own. */
    struct stat tasks;
    return QUIET_SYSCALL(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0L) ? 0 : (unsigned)tasks.st_nlink - 2;
}

/* An ended main thread stays, without its executable. */
static bool main_thread_has_ended(void)
{
    char byte;
    return syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", &byte, 1L) < 0;
}

static void *keep(void *unused)
{
    (void)unused;
    enum { MAIN_SENDER_AND_KEEPER = 3 };
    unsigned count;
    for (;; platform_wait(&must_stop, false, POLL_NS)) {
        if (must_stop) return NULL;
        count = linux_thread_count();
        bool is_due = !count || (count <= MAIN_SENDER_AND_KEEPER && main_thread_has_ended());
        if (is_due && sender_thread_lock(false)) break;
    }
    keeper.os_id = 0; /* Nobody is to join it. */
    main_thread_left = false;
    if (!count) {
        linux_heap_state = HEAP_AGENT;
        sender_thread_end("ended its main thread, and without /proc the agent cannot tell when the others have ended");
        linux_heap_state = HEAP_TITLE;
    }
    sender_thread_unlock();
    if (!count) return NULL;
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    exit(0);
}

bool linux_start_keeper(void)
{
    if (!main_thread_left || !linux_is_recording() || keeper.os_id) return true;
    must_stop = false;
    return !own_thread_start(&keeper, keep);
}

void linux_stop_keeper(void)
{
    if (!keeper.os_id) return;
    must_stop = true;
    platform_wake(&must_stop);
    own_thread_join(&keeper);
}

static void when_main_thread_leaves(void *unused)
{
    (void)unused;
    main_thread_left = true;
    if (!linux_is_recording() || !sender_thread_lock(true)) return;
    struct linux_errand errand;
    linux_errand_begin(&errand);
    if (lineage_admits_caller())
        sender_thread_resume("ended its main thread");
    else
        sender_thread_end("called pthread_exit in main," LINEAGE_DEAD_END);
    linux_errand_end(&errand);
    sender_thread_unlock();
}

void linux_watch_main_thread(void)
{
    struct linux_errand errand;
    linux_errand_begin(&errand);
    main_thread_left = false;
    keeper.os_id = 0;
    if (!has_key) has_key = pthread_key_create(&main_thread_key, when_main_thread_leaves) == 0;
    if (has_key) pthread_setspecific(main_thread_key, &main_thread_key);
    linux_errand_end(&errand);
}
