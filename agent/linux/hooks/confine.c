#include "agent/linux/hooks/confine.h"

#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "agent/linux/confine/needs.h"
#include "agent/linux/interpose/next.h"
#include "agent/linux/io/socket.h"
#include "agent/linux/os/agent_scope.h"
#include "agent/linux/os/filters.h"
#include "agent/linux/os/proc.h"
#include "agent/linux/os/timing.h"
#include "agent/linux/process/process.h"
#include "agent/linux/process/sender_rights.h"
#include "agent/linux/process/sender_thread.h"
#include "agent/linux/process/signals.h"
#include "agent/platform.h"
#include "agent/send/sender.h"
#include "proto/base/text.h"

#ifndef CLONE_NEWTIME
#define CLONE_NEWTIME 0x80
#endif

enum { CALLER_AND_SENDER = 2 };

static LINUX_THREAD_LOCAL bool is_in_exec;
static atomic_bool roots_may_differ; /* Until then, chroot() holds for the sender as for all threads. */

static long make(const struct confinement *step)
{
    return step->make(&step->call);
}

/* Runs `body` in an agent scope with the lock held, or else only the call. */
static long with_sender(const struct confinement *step, long (*body)(const struct confinement *step))
{
    platform_launch();
    if (!process_is_recording() || !sender_thread_lock(true)) return make(step);
    struct agent_scope scope;
    agent_scope_enter(&scope);
    long result = body(step);
    if (result == -1) scope.saved_errno = errno;
    agent_scope_leave(&scope);
    sender_thread_unlock();
    return result;
}

static void end_without_restart(const char *action)
{
    char whole[160];
    snprintf(whole, sizeof whole, "%s" SENDER_RIGHTS_NO_RESTART, action);
    sender_thread_end(whole);
}

/* Starts the sender from the calling thread, or else ends the session. */
static long resume_after(const struct confinement *step, long result, bool may_restart, restriction_id restriction)
{
    int saved_errno = errno;
    if (may_restart) {
        sender_thread_resume(step->action);
        if (result != -1) sender_rights_share_restriction(restriction);
        sender_rights_adopt_callers();
    } else {
        end_without_restart(step->action);
    }
    errno = saved_errno;
    return result;
}

static restriction_id restriction_of(const struct system_call *call)
{
    const long *a = call->arguments;
    switch (call->number) {
    case SYS_prctl: return (int)a[0] == PR_SET_SECUREBITS ? text_hash(&a[1], sizeof a[1]) : RESTRICTION_NONE;
    case SYS_unshare: return (int)a[0] == CLONE_FS ? RESTRICTION_NONE : RESTRICTION_UNIQUE;
    case SYS_setns:
    case SYS_chroot:
    case SYS_keyctl:
    case SYS_landlock_restrict_self: return RESTRICTION_UNIQUE;
    default: return RESTRICTION_NONE;
    }
}

static long restrict_thread(const struct confinement *step)
{
    restriction_id restriction = restriction_of(&step->call);
    if (sender_rights_allow_restart()) {
        sender_thread_pause(step->action);
        return resume_after(step, make(step), true, restriction);
    }
    /* Threads often give up the same things one after the other, and the sender is then ahead of this one. */
    struct privileges before = privileges_of_caller();
    long result = make(step);
    if (result == -1) return result;
    if (restriction == RESTRICTION_NONE ? sender_rights_follow_already(&before)
                                        : sender_rights_have_restriction(restriction)) {
        sender_rights_share_restriction(restriction);
        return result;
    }
    bool may_restart = sender_rights_allow_restart();
    if (may_restart) sender_thread_pause(step->action);
    return resume_after(step, result, may_restart, restriction);
}

long confine_thread(const struct confinement *step)
{
    return with_sender(step, restrict_thread);
}

long confine_root(const struct confinement *step)
{
    return roots_may_differ ? confine_thread(step) : make(step);
}

long confine_no_new_privileges(const struct confinement *step)
{
    /* Libraries ask again before each filter, when the one before may have ruled out a restart. */
    return syscall(SYS_prctl, (long)PR_GET_NO_NEW_PRIVS, 0L, 0L, 0L, 0L) == 0 ? confine_thread(step) : make(step);
}

static bool read_capabilities(uint64_t os_id, struct __user_cap_data_struct *out)
{
    return syscall(SYS_capget, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, (int)os_id}, out) == 0;
}

/* The C library has every thread make the call, and aborts if they fare differently. */
static bool sender_fares_alike(void)
{
    struct __user_cap_data_struct own[_LINUX_CAPABILITY_U32S_3], senders[_LINUX_CAPABILITY_U32S_3];
    return sender_rights_are_callers() && !needs_forbidden_call(NULL, JOB_SET_IDS) && read_capabilities(0, own) &&
           read_capabilities(sender_thread_os_id(), senders) && memcmp(own, senders, sizeof own) == 0;
}

static long set_ids(const struct confinement *step)
{
    if (sender_fares_alike()) {
        long result = make(step);
        sender_rights_refresh();
        return result;
    }
    bool may_restart = sender_rights_allow_restart();
    struct privileges before = privileges_of_caller();
    sender_thread_pause(step->action);
    long result = make(step);
    sender_rights_follow_ids(&before);
    return resume_after(step, result, may_restart || sender_rights_allow_restart(), RESTRICTION_NONE);
}

long confine_set_ids(const struct confinement *step)
{
    return with_sender(step, set_ids);
}

static void note_own_root(void)
{
    if (proc_thread_count() != CALLER_AND_SENDER) roots_may_differ = true;
}

static long change_namespaces(const struct confinement *step)
{
    bool joins = step->call.number == SYS_setns;
    int kinds = (int)step->call.arguments[joins];
    if (joins && !kinds) kinds = ~0;
    if (kinds & (CLONE_FS | CLONE_NEWNS)) note_own_root();
    bool may_restart = sender_rights_allow_restart();
    sender_thread_pause(step->action);
    uint64_t before_ns = platform_now_ns();
    long result = make(step);
    if (result == 0 && (kinds & CLONE_NEWNET)) socket_note_new_network();
    if (result == 0 && joins && (kinds & CLONE_NEWTIME)) timing_keep_steady(before_ns);
    return resume_after(step, result, may_restart, restriction_of(&step->call));
}

static long part_roots(const struct confinement *step)
{
    note_own_root();
    return restrict_thread(step);
}

long confine_namespaces(const struct confinement *step)
{
    /* These leave the caller no less than it had. After the first two, no thread could be started. */
    int harmless = CLONE_NEWPID | CLONE_NEWTIME | CLONE_FILES | CLONE_SYSVSEM;
    bool is_harmless = step->call.number == SYS_unshare ? !((int)step->call.arguments[0] & ~harmless)
                                                        : (int)step->call.arguments[1] == CLONE_NEWPID;
    if (is_harmless) return make(step);
    return with_sender(step, restriction_of(&step->call) == RESTRICTION_NONE ? part_roots : change_namespaces);
}

static void end_session(const char *action)
{
    struct agent_scope scope;
    agent_scope_enter(&scope);
    sender_thread_end(action);
    process_stop_recording(); /* A child that does not record still has the handlers for signals. */
    agent_scope_leave(&scope);
}

long confine_counter(const struct confinement *step)
{
    platform_launch();
    if (process_is_recording() && sender_thread_lock(true)) {
        end_session(step->action);
        sender_thread_unlock();
    }
    return make(step);
}

/* A limit of 0 or 1 forbids every fork, with or without the sender. */
static bool limit_leaves_room_for_a_child(void)
{
    struct rlimit limit;
    return QUIET_SYSCALL(SYS_prlimit64, 0L, (long)RLIMIT_NPROC, NULL, &limit) < 0 || limit.rlim_cur > 1;
}

long confine_fork(const struct confinement *step)
{
    int saved_errno = errno;
    long result = make(step);
    if (result != -1 || errno != EAGAIN || !process_is_recording() || !limit_leaves_room_for_a_child() ||
        !sender_thread_lock(true))
        return result;
    end_session("reached a limit on processes, which the agent's thread counts against");
    sender_thread_unlock();
    errno = saved_errno;
    return make(step);
}

void confine_before_exec(void)
{
    if (!socket_is_irreplaceable() || !process_is_recording() || !sender_thread_lock(true)) return;
    struct agent_scope scope;
    agent_scope_enter(&scope);
    is_in_exec = true;
    sender_thread_pause("called exec in another network namespace");
    socket_leave_to_next_program(true);
    agent_scope_leave(&scope);
}

void confine_after_failed_exec(void)
{
    if (!is_in_exec) return;
    struct agent_scope scope;
    agent_scope_enter(&scope);
    is_in_exec = false;
    socket_leave_to_next_program(false);
    if (sender_rights_allow_restart())
        sender_thread_resume("called exec in another network namespace");
    else
        end_without_restart("called exec");
    agent_scope_leave(&scope);
    sender_thread_unlock();
}

struct seccomp_request {
    bool is_strict, is_prctl;
    unsigned flags;
    const struct sock_fprog *program;
};

static bool is_readable(const void *bytes, size_t size_bytes)
{
    enum { PROBE_BYTES = 8 };
    return platform_is_readable((uintptr_t)bytes) && platform_is_readable((uintptr_t)bytes + size_bytes - PROBE_BYTES);
}

/* False if the call installs nothing. Libraries make such calls to learn what the kernel can do. */
static bool read_request(const struct system_call *call, struct seccomp_request *out)
{
    const struct sock_fprog *program = (const struct sock_fprog *)call->arguments[2];
    bool is_prctl = call->number == SYS_prctl;
    unsigned mode = (unsigned)call->arguments[is_prctl], flags = is_prctl ? 0 : (unsigned)call->arguments[1];
    *out = (struct seccomp_request){.is_prctl = is_prctl, .flags = flags, .program = program};
    out->is_strict = is_prctl ? mode == SECCOMP_MODE_STRICT : mode == SECCOMP_SET_MODE_STRICT && !flags && !program;
    if (out->is_strict) return true;
    return mode == (is_prctl ? SECCOMP_MODE_FILTER : SECCOMP_SET_MODE_FILTER) &&
           is_readable(program, sizeof *program) && program->len && program->len <= BPF_MAXINSNS &&
           is_readable(program->filter, program->len * sizeof *program->filter);
}

/* How the sender comes under a filter. */
enum way {
    WAY_RESTART,
    WAY_AS_ASKED,    /* The title asks for it on all threads, or there is no sender. */
    WAY_ALL_THREADS, /* The title has one thread, so asking for all changes nothing for it. */
    WAY_ALREADY,     /* It has the same filter from another thread. */
    WAY_NONE,        /* A restart from this thread would give it back a privilege. */
};

static struct system_call call_for_all_threads(const struct seccomp_request *request)
{
    long flags = (long)(request->flags | SECCOMP_FILTER_FLAG_TSYNC);
    return (struct system_call){SYS_seccomp, {SECCOMP_SET_MODE_FILTER, flags, (long)request->program}};
}

static restriction_id restriction_of_filter(const struct seccomp_request *request)
{
    return text_hash(request->program->filter, request->program->len * sizeof *request->program->filter);
}

/* A restart comes last, because many filters that leave the agent its connection forbid new threads. */
static enum way choose_way(const struct seccomp_request *request)
{
    if (!process_is_recording() || (request->flags & SECCOMP_FILTER_FLAG_TSYNC)) return WAY_AS_ASKED;
    if (!sender_rights_allow_restart())
        return sender_rights_have_restriction(restriction_of_filter(request)) ? WAY_ALREADY : WAY_NONE;
    /* A filter from before this program is not known, and may allow prctl() but not seccomp(). */
    if (request->is_prctl && syscall(SYS_prctl, (long)PR_GET_SECCOMP) != 0) return WAY_RESTART;
    struct system_call call = call_for_all_threads(request);
    bool is_possible = !(request->flags & SECCOMP_FILTER_FLAG_NEW_LISTENER) &&
                       filters_judge(NULL, &call) == VERDICT_ALLOWED && proc_thread_count() == CALLER_AND_SENDER;
    return is_possible ? WAY_ALL_THREADS : WAY_RESTART;
}

/* Call it in an agent scope. */
static long install(const struct confinement *step, const struct seccomp_request *request, struct filter *filter,
                    enum way way)
{
    if (needs_forbidden_call(filter, JOB_SIGNALS)) {
        if (process_is_recording()) sender_flush(); /* From here on, a signal ends the process at once. */
        signals_release_all();
    }
    if (way == WAY_RESTART) sender_thread_pause(step->action);
    filters_add(filter);
    filters_await_calls();
    struct system_call call = call_for_all_threads(request);
    long result = -1;
    if (way == WAY_ALL_THREADS)
        result = next()->syscall(call.number, call.arguments[0], call.arguments[1], call.arguments[2]);
    if (result != 0) result = make(step);
    /* Without a listener, a positive result names a thread that could not be given the filter. */
    if (result == -1 || (result > 0 && !(request->flags & SECCOMP_FILTER_FLAG_NEW_LISTENER)))
        filters_remove_last();
    else if (way == WAY_ALREADY)
        sender_rights_share_restriction(restriction_of_filter(request));
    return way == WAY_RESTART ? resume_after(step, result, true, restriction_of_filter(request)) : result;
}

/* Returns whether the agent can go on under the filter, and has then made the call. Otherwise the session has ended. */
static bool try_to_install(const struct confinement *step, const struct seccomp_request *request, long *result)
{
    struct agent_scope scope;
    agent_scope_enter(&scope);
    struct filter *filter = filters_copy(request->program);
    enum way way = choose_way(request);
    const char *forbidden =
        filter ? needs_forbidden_call(filter, JOB_RECORD | (way == WAY_RESTART ? JOB_MOVE : 0)) : "";
    if (forbidden) {
        char action[128];
        snprintf(action, sizeof action, "installed a seccomp filter that forbids %s, which the agent needs", forbidden);
        end_session(filter ? action : "installed a seccomp filter that the agent had no memory left to read");
    } else if (way == WAY_NONE) {
        end_session("installed a seccomp filter" SENDER_RIGHTS_NO_RESTART);
    } else if ((*result = install(step, request, filter, way)) == -1) {
        scope.saved_errno = errno;
    }
    agent_scope_leave(&scope);
    return !forbidden && way != WAY_NONE;
}

long confine_seccomp(const struct confinement *step)
{
    struct seccomp_request request;
    if (filters_forbid_everything() || !read_request(&step->call, &request)) return make(step);
    platform_launch();
    if (!process_settle_into_child() || !sender_thread_lock(true)) return make(step);
    long result;
    if (request.is_strict) end_session("entered strict seccomp mode");
    if (request.is_strict || !try_to_install(step, &request, &result)) {
        filters_assume_worst();
        filters_await_calls();
        result = make(step);
    }
    sender_thread_unlock();
    return result;
}
