#include "agent/linux/confine.h"

#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "agent/linux/lineage.h"
#include "agent/linux/needs.h"
#include "agent/linux/next.h"
#include "agent/linux/sender_thread.h"
#include "agent/linux/socket.h"
#include "agent/sender.h"
#include "agent/stack/os.h"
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

/* Runs `body` in an errand with the lock held, or else only the call. */
static long with_sender(const struct confinement *step, long (*body)(const struct confinement *step))
{
    platform_launch();
    if (!linux_is_recording() || !sender_thread_lock(true)) return make(step);
    struct linux_errand errand;
    linux_errand_begin(&errand);
    long result = body(step);
    if (result == -1) errand.saved_errno = errno;
    linux_errand_end(&errand);
    sender_thread_unlock();
    return result;
}

static void end_for_lineage(const char *deed)
{
    char whole[160];
    snprintf(whole, sizeof whole, "%s" LINEAGE_DEAD_END, deed);
    sender_thread_end(whole);
}

/* Starts the sender from the calling thread, or else ends the session. */
static long resume_after(const struct confinement *step, long result, bool is_admitted, lineage_mark mark)
{
    int saved_errno = errno;
    if (is_admitted) {
        sender_thread_resume(step->deed);
        if (result != -1) lineage_mark_caller(mark);
        lineage_adopt_caller();
    } else {
        end_for_lineage(step->deed);
    }
    errno = saved_errno;
    return result;
}

static lineage_mark mark_of(const struct system_call *call)
{
    const long *a = call->arguments;
    switch (call->number) {
    case SYS_prctl: return (int)a[0] == PR_SET_SECUREBITS ? text_hash(&a[1], sizeof a[1]) : MARK_NONE;
    case SYS_unshare: return (int)a[0] == CLONE_FS ? MARK_NONE : MARK_UNIQUE;
    case SYS_setns:
    case SYS_chroot:
    case SYS_keyctl:
    case SYS_landlock_restrict_self: return MARK_UNIQUE;
    default: return MARK_NONE;
    }
}

static long restrict_thread(const struct confinement *step)
{
    lineage_mark mark = mark_of(&step->call);
    if (lineage_admits_caller()) {
        sender_thread_pause(step->deed);
        return resume_after(step, make(step), true, mark);
    }
    /* Threads often give up the same things one after the other, and the sender is then ahead of this one. */
    struct privileges before = privileges_of_caller();
    long result = make(step);
    if (result == -1) return result;
    if (mark == MARK_NONE ? lineage_covers(&before) : lineage_has_mark(mark)) {
        lineage_mark_caller(mark);
        return result;
    }
    bool is_admitted = lineage_admits_caller();
    if (is_admitted) sender_thread_pause(step->deed);
    return resume_after(step, result, is_admitted, mark);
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
    return lineage_is_callers() && !needs_forbidden_call(NULL, JOB_SET_IDS) && read_capabilities(0, own) &&
           read_capabilities(sender_thread_os_id(), senders) && memcmp(own, senders, sizeof own) == 0;
}

static long set_ids(const struct confinement *step)
{
    if (sender_fares_alike()) {
        long result = make(step);
        lineage_refresh();
        return result;
    }
    bool is_admitted = lineage_admits_caller();
    struct privileges before = privileges_of_caller();
    sender_thread_pause(step->deed);
    long result = make(step);
    lineage_follow_ids(&before);
    return resume_after(step, result, is_admitted || lineage_admits_caller(), MARK_NONE);
}

long confine_set_ids(const struct confinement *step)
{
    return with_sender(step, set_ids);
}

static void note_own_root(void)
{
    if (linux_thread_count() != CALLER_AND_SENDER) roots_may_differ = true;
}

static long change_namespaces(const struct confinement *step)
{
    bool joins = step->call.number == SYS_setns;
    int kinds = (int)step->call.arguments[joins];
    if (joins && !kinds) kinds = ~0;
    if (kinds & (CLONE_FS | CLONE_NEWNS)) note_own_root();
    bool is_admitted = lineage_admits_caller();
    sender_thread_pause(step->deed);
    uint64_t before_ns = platform_now_ns();
    long result = make(step);
    if (result == 0 && (kinds & CLONE_NEWNET)) socket_note_new_network();
    if (result == 0 && joins && (kinds & CLONE_NEWTIME)) linux_keep_clock_steady(before_ns);
    return resume_after(step, result, is_admitted, mark_of(&step->call));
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
    return with_sender(step, mark_of(&step->call) == MARK_NONE ? part_roots : change_namespaces);
}

static void end_session(const char *deed)
{
    struct linux_errand errand;
    linux_errand_begin(&errand);
    sender_thread_end(deed);
    linux_stop_recording(); /* A child that does not record still has the handlers for signals. */
    linux_errand_end(&errand);
}

long confine_counter(const struct confinement *step)
{
    platform_launch();
    if (linux_is_recording() && sender_thread_lock(true)) {
        end_session(step->deed);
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
    if (result != -1 || errno != EAGAIN || !linux_is_recording() || !limit_leaves_room_for_a_child() ||
        !sender_thread_lock(true))
        return result;
    end_session("reached a limit on processes, which the agent's thread counts against");
    sender_thread_unlock();
    errno = saved_errno;
    return make(step);
}

void linux_before_exec(void)
{
    if (!socket_is_irreplaceable() || !linux_is_recording() || !sender_thread_lock(true)) return;
    struct linux_errand errand;
    linux_errand_begin(&errand);
    is_in_exec = true;
    sender_thread_pause("called exec in another network namespace");
    socket_leave_to_next_program(true);
    linux_errand_end(&errand);
}

void linux_after_failed_exec(void)
{
    if (!is_in_exec) return;
    struct linux_errand errand;
    linux_errand_begin(&errand);
    is_in_exec = false;
    socket_leave_to_next_program(false);
    if (lineage_admits_caller())
        sender_thread_resume("called exec in another network namespace");
    else
        end_for_lineage("called exec");
    linux_errand_end(&errand);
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
    return os_is_readable((uintptr_t)bytes) && os_is_readable((uintptr_t)bytes + size_bytes - PROBE_BYTES);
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

static lineage_mark mark_of_filter(const struct seccomp_request *request)
{
    return text_hash(request->program->filter, request->program->len * sizeof *request->program->filter);
}

/* A restart comes last, because many filters that leave the agent its connection forbid new threads. */
static enum way choose_way(const struct seccomp_request *request)
{
    if (!linux_is_recording() || (request->flags & SECCOMP_FILTER_FLAG_TSYNC)) return WAY_AS_ASKED;
    if (!lineage_admits_caller()) return lineage_has_mark(mark_of_filter(request)) ? WAY_ALREADY : WAY_NONE;
    /* A filter from before this program is not known, and may allow prctl() but not seccomp(). */
    if (request->is_prctl && syscall(SYS_prctl, (long)PR_GET_SECCOMP) != 0) return WAY_RESTART;
    struct system_call call = call_for_all_threads(request);
    bool is_possible = !(request->flags & SECCOMP_FILTER_FLAG_NEW_LISTENER) &&
                       gate_judge(NULL, &call) == VERDICT_ALLOWED && linux_thread_count() == CALLER_AND_SENDER;
    return is_possible ? WAY_ALL_THREADS : WAY_RESTART;
}

/* Call it in an errand. */
static long install(const struct confinement *step, const struct seccomp_request *request, struct filter *filter,
                    enum way way)
{
    if (needs_forbidden_call(filter, JOB_SIGNALS)) {
        if (linux_is_recording()) sender_flush(); /* From here on, a signal ends the process at once. */
        linux_unguard_signals();
    }
    if (way == WAY_RESTART) sender_thread_pause(step->deed);
    gate_add_filter(filter);
    gate_await_calls();
    struct system_call call = call_for_all_threads(request);
    long result = -1;
    if (way == WAY_ALL_THREADS)
        result = next()->syscall(call.number, call.arguments[0], call.arguments[1], call.arguments[2]);
    if (result != 0) result = make(step);
    /* Without a listener, a positive result names a thread that could not be given the filter. */
    if (result == -1 || (result > 0 && !(request->flags & SECCOMP_FILTER_FLAG_NEW_LISTENER)))
        gate_remove_last_filter();
    else if (way == WAY_ALREADY)
        lineage_mark_caller(mark_of_filter(request));
    return way == WAY_RESTART ? resume_after(step, result, true, mark_of_filter(request)) : result;
}

/* Returns whether the agent can go on under the filter, and has then made the call. Otherwise the session has ended. */
static bool try_to_install(const struct confinement *step, const struct seccomp_request *request, long *result)
{
    struct linux_errand errand;
    linux_errand_begin(&errand);
    struct filter *filter = gate_copy_filter(request->program);
    enum way way = choose_way(request);
    const char *forbidden =
        filter ? needs_forbidden_call(filter, JOB_RECORD | (way == WAY_RESTART ? JOB_MOVE : 0)) : "";
    if (forbidden) {
        char deed[128];
        snprintf(deed, sizeof deed, "installed a seccomp filter that forbids %s, which the agent needs", forbidden);
        end_session(filter ? deed : "installed a seccomp filter that the agent had no memory left to read");
    } else if (way == WAY_NONE) {
        end_session("installed a seccomp filter" LINEAGE_DEAD_END);
    } else if ((*result = install(step, request, filter, way)) == -1) {
        errand.saved_errno = errno;
    }
    linux_errand_end(&errand);
    return !forbidden && way != WAY_NONE;
}

long confine_seccomp(const struct confinement *step)
{
    struct seccomp_request request;
    if (gate_is_closed() || !read_request(&step->call, &request)) return make(step);
    platform_launch();
    if (!linux_settle_into_child() || !sender_thread_lock(true)) return make(step);
    long result;
    if (request.is_strict) end_session("entered strict seccomp mode");
    if (request.is_strict || !try_to_install(step, &request, &result)) {
        gate_close();
        gate_await_calls();
        result = make(step);
    }
    sender_thread_unlock();
    return result;
}
