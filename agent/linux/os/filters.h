/* gate.h: keeps the agent from making a system call that the title's seccomp filters forbid.
 *
 * The linker sends every syscall() of the agent through here, and a forbidden one fails with EPERM without reaching the
 * kernel. Calls that the C library makes for the agent do not pass, so ask gate_judge() or gate_enter() before those.
 * Threads: any may ask, also in a signal handler. One at a time may change the filters. */
#ifndef HEAPWIRE_AGENT_LINUX_GATE_H
#define HEAPWIRE_AGENT_LINUX_GATE_H

#include <linux/filter.h>
#include <stdbool.h>

struct system_call {
    long number, arguments[6];
};

/* From best to worst. A refused call gives an error. A fatal one kills, raises a signal or waits for a supervisor. */
enum verdict { VERDICT_ALLOWED, VERDICT_REFUSED, VERDICT_FATAL };

/* Copies a filter that the title is about to install. NULL if memory ran out. */
struct filter *gate_copy_filter(const struct sock_fprog *program);

/* By the filters that were added, and by `further` unless it is NULL. */
enum verdict gate_judge(const struct filter *further, const struct system_call *call);
bool gate_has_filters(void);
unsigned gate_filter_count(void);
bool gate_is_closed(void);

/* Whether the call is allowed. If so, it counts as under way until gate_leave(). */
bool gate_enter(const struct system_call *call);
void gate_leave(void);

void gate_add_filter(struct filter *filter); /* The last one copied. */
void gate_remove_last_filter(void);          /* The kernel did not take it. */
void gate_close(void);                       /* Forbids every call for good. */

/* Leaves mprotect(), which the loader has called too, and which withdraw.h needs. */
void gate_close_but_for_protection(void);

/* Waits, for a second at most, until other threads have ended the calls that they began before such a change. */
void gate_await_calls(void);
void gate_forget_calls(void); /* For a forked child. */

#endif
