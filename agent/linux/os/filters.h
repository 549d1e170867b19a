/* filters.h: keeps the agent from making a system call that the title's seccomp filters forbid.
 *
 * The linker sends every syscall() of the agent through here, and a forbidden one fails with EPERM without reaching the
 * kernel. Calls that the C library makes for the agent do not pass, so ask filters_judge() or filters_begin_call()
 * before those.
 * Threads: any may ask, also in a signal handler. One at a time may change the filters. */
#ifndef HEAPWIRE_AGENT_LINUX_OS_FILTERS_H
#define HEAPWIRE_AGENT_LINUX_OS_FILTERS_H

#include <errno.h>
#include <linux/filter.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A syscall() that gives a negated errno value on failure, and leaves errno alone. */
#define QUIET_SYSCALL(...)                                                                                             \
    __extension__({                                                                                                    \
        int saved_errno_ = errno;                                                                                      \
        long result_ = syscall(__VA_ARGS__);                                                                           \
        if (result_ == -1) result_ = -errno;                                                                           \
        errno = saved_errno_;                                                                                          \
        result_;                                                                                                       \
    })

enum { KERNEL_SIGSET_BYTES = 8 };

struct system_call {
    long number, arguments[6];
};

/* From best to worst. A refused call gives an error. A fatal one kills, raises a signal or waits for a supervisor. */
enum verdict { VERDICT_ALLOWED, VERDICT_REFUSED, VERDICT_FATAL };

/* Copies a filter that the title is about to install. NULL if memory ran out. */
struct filter *filters_copy(const struct sock_fprog *program);

/* By the filters that were added, and by `further` unless it is NULL. */
enum verdict filters_judge(const struct filter *further, const struct system_call *call);
bool filters_exist(void);
unsigned filters_count(void);
bool filters_forbid_everything(void);

/* Whether the call is allowed. If so, it counts as under way until filters_end_call(). */
bool filters_begin_call(const struct system_call *call);
void filters_end_call(void);

void filters_add(struct filter *filter); /* The last one copied. */
void filters_remove_last(void);          /* The kernel did not take it. */
void filters_assume_worst(void);         /* Forbids every call for good. */

/* Leaves mprotect(), which the loader has called too, and which withdraw.h needs. */
void filters_assume_worst_but_mprotect(void);

/* Waits, for a second at most, until other threads have ended the calls that they began before such a change. */
void filters_await_calls(void);
void filters_forget_calls(void); /* For a forked child. */

#endif
