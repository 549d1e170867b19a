#include "agent/linux/process/sender_thread.h"

#include <locale.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/base/clock.h"
#include "agent/linux/confine/unhooked.h"
#include "agent/linux/io/connection.h"
#include "agent/linux/io/socket.h"
#include "agent/linux/os/agent_scope.h"
#include "agent/linux/os/filters.h"
#include "agent/linux/process/exit_waiter.h"
#include "agent/linux/process/own_thread.h"
#include "agent/linux/process/process.h"
#include "agent/linux/process/sender_rights.h"
#include "agent/linux/snapshot/thread_stacks.h"
#include "agent/send/link.h"
#include "agent/send/sender.h"

#define FOLLOW_NS (100 * NS_PER_MS)
#define RAN_ON "the title ran on unrecorded from here, because it "

static atomic_uint locking_process; /* A forked child takes over a lock that has its parent's id. */
static LINUX_THREAD_LOCAL bool holds_lock;

static struct own_thread thread;
static atomic_uint has_own_descriptors;
static bool must_end; /* Set before the thread is asked to leave, or by the thread. */
static char reason[256];

bool sender_thread_lock(bool may_wait)
{
    if (holds_lock) return false;
    unsigned own = (unsigned)QUIET_SYSCALL(SYS_getpid);
    while (atomic_exchange(&locking_process, own) == own) {
        if (!may_wait) return false;
        platform_wait(&locking_process, own, NS_PER_MS);
    }
    return holds_lock = true;
}

void sender_thread_unlock(void)
{
    holds_lock = false;
    atomic_store(&locking_process, 0);
}

static void end_session(void)
{
    sender_end_confined(reason);
    socket_close();
}

void sender_thread_follow(void)
{
    static uint64_t due_ns;
    if (platform_now_ns() < due_ns || !sender_thread_lock(false)) return;
    due_ns = platform_now_ns() + FOLLOW_NS;
    unhooked_drop_capabilities();
    if (!unhooked_filter_exists()) {
        sender_thread_unlock();
        return;
    }
    snprintf(reason, sizeof reason, RAN_ON "installed a seccomp filter that the agent did not see");
    must_end = true;
    sender_ask_to_leave(true);
}

static void *run(void *unused)
{
    (void)unused;
    linux_local.is_agent = true;
    linux_local.heap_state = HEAP_AGENT;
    syscall(SYS_prctl, PR_SET_NAME, "heapwire");
    uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0)); /* In any other, strerror() may allocate. */
    thread_stacks_learn_layout((uintptr_t)__builtin_frame_address(0));
    socket_isolate();
    atomic_store(&has_own_descriptors, true);
    platform_wake(&has_own_descriptors);
    sender_run();
    if (sender_is_over()) {
        if (holds_lock) sender_thread_unlock();
        process_detach();
        return NULL;
    }
    if (link_keeps_capture() && !must_end) connection_keep_way_back();
    must_end = must_end || !socket_transfer();
    if (must_end) end_session();
    if (holds_lock) { /* It has found a filter, which may forbid any call. */
        exit_waiter_stop();
        process_stop_recording();
        process_detach();
        filters_assume_worst();
        sender_thread_unlock();
    }
    return NULL;
}

const char *sender_thread_start(void)
{
    if (thread.os_id) return NULL;
    int shared_socket = socket_descriptor();
    atomic_store(&has_own_descriptors, false);
    const char *failure = own_thread_start(&thread, run);
    if (failure) return failure;
    if (shared_socket >= 0) {
        while (!atomic_load(&has_own_descriptors)) platform_wait(&has_own_descriptors, false, NS_PER_S);
        if (socket_is_isolated()) syscall(SYS_close, shared_socket);
    }
    return NULL;
}

static void make_leave(void)
{
    exit_waiter_stop();
    sender_ask_to_leave(true);
    own_thread_join(&thread);
    sender_ask_to_leave(false);
}

void sender_thread_end(const char *action)
{
    if (!process_is_recording()) return;
    snprintf(reason, sizeof reason, RAN_ON "%s", action);
    must_end = true;
    if (thread.os_id) {
        make_leave();
    } else {
        linux_local.is_agent = true;
        sender_ask_to_leave(true);
        end_session();
        linux_local.is_agent = false;
    }
    process_stop_recording();
    process_detach();
}

void sender_thread_pause(const char *action)
{
    if (!process_is_recording() || !thread.os_id) return;
    snprintf(reason, sizeof reason,
             RAN_ON "%s, and the agent could not pass its connection to a "
                    "new thread",
             action);
    while (!atomic_load(&has_own_descriptors)) platform_wait(&has_own_descriptors, false, NS_PER_S);
    socket_expect_transfer();
    make_leave();
    socket_end_transfer();
    if (must_end) process_stop_recording();
}

void sender_thread_resume(const char *action)
{
    const char *failure = process_is_recording() ? sender_thread_start() : NULL;
    if (!failure && exit_waiter_start()) return;
    char whole[192];
    snprintf(whole, sizeof whole, "%s, after which the agent could not start a thread%s%s", action, failure ? ": " : "",
             failure ? failure : "");
    sender_thread_end(whole);
}

void sender_thread_collect(void)
{
    own_thread_join(&thread);
    sender_thread_forget();
}

uint64_t sender_thread_os_id(void)
{
    return thread.os_id;
}

void sender_thread_forget(void)
{
    thread.os_id = 0;
    must_end = false;
    sender_rights_forget();
}
