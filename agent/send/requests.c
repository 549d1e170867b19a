/* The part of sender.h for the title's threads: they ask the sender to flush or to finish, and wait for it. */
#include "agent/base/warning.h"
#include "agent/record/record.h"
#include "agent/send/link.h"
#include "agent/send/patience.h"
#include "agent/send/sender_shared.h"

#define START_WAIT_NS (500 * NS_PER_MS)
#define GIVEN_UP_NS (10 * NS_PER_S)

void sender_await_start(void)
{
    uint64_t deadline_ns = platform_now_ns() + START_WAIT_NS, last_ns = deadline_ns + 2 * ANSWER_WAIT_NS;
    for (uint64_t now_ns; !atomic_load(&sender_shared.started) && (now_ns = platform_now_ns()) < deadline_ns;) {
        platform_wait(&sender_shared.started, false, deadline_ns - now_ns);
        /* A title that ran ahead of its hooks would have blocks that nobody saw. */
        if (atomic_load(&sender_shared.preparing) && platform_now_ns() < last_ns)
            deadline_ns = platform_now_ns() + START_WAIT_NS;
    }
    sender_report_started();
    warning_flush();
}

void sender_interrupt(void)
{
    platform_wake(&sender_shared.finish);
    buffer_wake_sender();
}

static void ask_to_finish(enum ending ending, int64_t value)
{
    unsigned none = FINISH_NONE;
    if (!atomic_compare_exchange_strong(&sender_shared.finish, &none, FINISH_ASKING)) return;
    sender_shared.ending = ending;
    sender_shared.ending_value = value;
    atomic_store(&sender_shared.finish, FINISH_ASKED);
    sender_interrupt();
}

void sender_flush(void)
{
    unsigned asked = atomic_fetch_add(&sender_shared.flushes_asked, 1) + 1;
    struct patience patience = patience_begin();
    sender_interrupt();
    for (unsigned done; (done = atomic_load(&sender_shared.flushes_done)) != asked;) {
        bool is_needless = !atomic_load(&sender_shared.capturing) || atomic_load(&sender_shared.finish) == FINISH_DONE;
        if (is_needless || patience_has_run_out(&patience)) return;
        platform_wait(&sender_shared.flushes_done, done, ROUND_NS);
    }
}

static bool move_snapshot(unsigned from, unsigned to)
{
    return atomic_compare_exchange_strong(&sender_shared.snapshot, &from, to);
}

static bool can_take_snapshot(struct patience *patience)
{
    if (patience_has_run_out(patience)) return false;
    return atomic_load(&sender_shared.capturing) && atomic_load(&sender_shared.finish) == FINISH_NONE;
}

/* A process can say several goodbyes as it ends, and is not to wait in vain for each. */
static bool has_just_given_up(void)
{
    return atomic_load(&sender_shared.given_up_progress) == (uint64_t)link_progress() + 1 &&
           platform_now_ns() - atomic_load(&sender_shared.given_up_os_ns) < GIVEN_UP_NS;
}

static void give_up(const struct patience *patience)
{
    atomic_store(&sender_shared.given_up_os_ns, platform_now_ns());
    atomic_store(&sender_shared.given_up_progress, (uint64_t)patience->progress + 1);
    patience_warn_of_loss();
}

/* The goodbye would wait as long for a link that is down, and the snapshot needs it too. Returns false if in vain. */
static bool await_link_at_exit(void)
{
    struct patience patience = patience_begin();
    bool is_in_vain = false;
    atomic_store(&sender_shared.exit_awaits_link, true);
    while (atomic_load(&sender_shared.capturing) && link_is_down() && !is_in_vain) {
        platform_wait(&sender_shared.finish, atomic_load(&sender_shared.finish), ROUND_NS);
        is_in_vain = patience_for_goodbye_has_run_out(&patience);
    }
    atomic_store(&sender_shared.exit_awaits_link, false);
    if (is_in_vain) give_up(&patience);
    return !is_in_vain;
}

static void ask_for_snapshot(const struct platform_waiter *waiter, enum snapshot_cause cause)
{
    if (atomic_load(&sender_shared.resume_os_ns)) sender_resume(0);
    struct patience patience = patience_begin();
    while (!move_snapshot(SNAPSHOT_NONE, SNAPSHOT_ASKING)) {
        if (!can_take_snapshot(&patience)) return;
        platform_wait(&sender_shared.snapshot, atomic_load(&sender_shared.snapshot), NS_PER_MS);
    }
    sender_shared.snapshot_waiter = waiter;
    sender_shared.snapshot_cause = cause;
    atomic_store(&sender_shared.snapshot, SNAPSHOT_ASKED);
    sender_interrupt();
    /* Once the sender has taken it up, this thread counts as stopped, and the sender sees to it that the wait ends. */
    for (unsigned step; (step = atomic_load(&sender_shared.snapshot)) != SNAPSHOT_DONE;) {
        if (step == SNAPSHOT_ASKED && !can_take_snapshot(&patience) && move_snapshot(step, SNAPSHOT_DONE)) {
            if (!patience_has_run_out(&patience)) break;
            if (cause == SNAPSHOT_AT_EXIT)
                atomic_store(&sender_shared.is_collector_silent, true);
            else
                warning_add_notice(KIND_ALL,
                                   "heapwire_snapshot() took none, because the collector took nothing for 2 s");
            break;
        }
        if (step != SNAPSHOT_SENDING && step != SNAPSHOT_ASKED) patience = patience_begin();
        if (step == SNAPSHOT_SENDING && !can_take_snapshot(&patience) && move_snapshot(step, SNAPSHOT_DONE)) break;
        platform_wait(&sender_shared.snapshot, step, ROUND_NS);
    }
    atomic_store(&sender_shared.snapshot, SNAPSHOT_NONE);
    platform_wake(&sender_shared.snapshot);
}

void sender_snapshot(const struct platform_waiter *waiter, enum snapshot_cause cause)
{
    if (cause != SNAPSHOT_AT_EXIT) {
        ask_for_snapshot(waiter, cause);
        return;
    }
    /* It is wanted again if the link turns out to be down. */
    while (atomic_exchange(&sender_shared.wants_exit_snapshot, false) && await_link_at_exit())
        ask_for_snapshot(waiter, cause);
}

bool sender_finish(enum ending ending, int64_t value)
{
    if (ending == ENDING_EXEC && sender_move_grace(GRACE_RUNNING, GRACE_IN_EXEC)) return false;
    record_abandon_holds();
    if (atomic_load(&sender_shared.resume_os_ns)) sender_resume(0);

    struct patience patience = patience_begin();
    while (atomic_load(&sender_shared.capturing)) {
        /* If another thread asked first, its goodbye serves, unless that thread takes it back. */
        ask_to_finish(ending, value);
        unsigned finish = atomic_load(&sender_shared.finish);
        if (finish == FINISH_DONE || has_just_given_up()) break;
        platform_wait(&sender_shared.finish, finish, ROUND_NS);
        if (atomic_load(&sender_shared.finish) != FINISH_DONE && patience_for_goodbye_has_run_out(&patience)) {
            give_up(&patience);
            break;
        }
    }
    warning_flush();
    return atomic_load(&sender_shared.finish) == FINISH_DONE;
}

void sender_resume(uint64_t delay_ns)
{
    atomic_store(&sender_shared.resume_os_ns, delay_ns ? platform_now_ns() + delay_ns : 0);
    if (delay_ns || sender_move_grace(GRACE_IN_EXEC, GRACE_RUNNING)) return;
    atomic_store(&sender_shared.finish, FINISH_NONE);
    platform_wake(&sender_shared.finish);
}

void sender_count_unrecorded_children(int change)
{
    atomic_fetch_add(&sender_shared.unrecorded_child_count, (uint64_t)change);
}
