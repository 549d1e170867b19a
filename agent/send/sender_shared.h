/* sender_shared.h: what the sender shares with the title's threads that wait for it (requests.c). */
#ifndef HEAPWIRE_AGENT_SEND_SENDER_SHARED_H
#define HEAPWIRE_AGENT_SEND_SENDER_SHARED_H

#include "agent/base/clock.h"
#include "agent/send/sender.h"

#define ROUND_NS (20 * NS_PER_MS)
#define PATIENCE_NS (2 * NS_PER_S)
#define ANSWER_WAIT_NS (60 * NS_PER_S) /* The collector may have to read a large symbol file over a network. */

/* How far a thread's request to finish has come. */
enum finish { FINISH_NONE, FINISH_ASKING, FINISH_ASKED, FINISH_TAKEN, FINISH_DONE };

/* A forked child's sender holds back at first, and for as long as an exec is then under way. */
enum grace { GRACE_OVER, GRACE_RUNNING, GRACE_IN_EXEC };

/* How far a thread's request for a snapshot has come. */
enum snapshot_step { SNAPSHOT_NONE, SNAPSHOT_ASKING, SNAPSHOT_ASKED, SNAPSHOT_TAKEN, SNAPSHOT_SENDING, SNAPSHOT_DONE };

extern struct sender_shared {
    const struct settings *settings;
    atomic_uint started;   /* The session exists, or the title is not to wait for one. */
    atomic_uint preparing; /* Functions are being looked up and patched. */
    atomic_uint capturing; /* There are events to deliver. */
    atomic_uint finish;
    atomic_uint must_leave;
    atomic_uint flushes_asked, flushes_done;
    atomic_uint snapshot;
    const struct platform_waiter *snapshot_waiter;
    enum snapshot_cause snapshot_cause;
    atomic_bool wants_exit_snapshot, exit_awaits_link;
    atomic_bool is_collector_silent; /* The exit has waited for it in vain, and is not to wait as long again. */
    enum ending ending;
    int64_t ending_value;
    _Atomic uint64_t resume_os_ns;
    _Atomic enum grace fork_grace;
    _Atomic uint64_t given_up_progress; /* One more than link_progress() when a thread last gave up. */
    _Atomic uint64_t given_up_os_ns;
    atomic_bool has_told_of_loss;
    _Atomic uint64_t unrecorded_child_count;
} sender_shared;

static inline void sender_report_started(void)
{
    if (!atomic_exchange(&sender_shared.started, true)) platform_wake(&sender_shared.started);
}

static inline bool sender_move_grace(enum grace from, enum grace to)
{
    return atomic_compare_exchange_strong(&sender_shared.fork_grace, &from, to);
}

#endif
