#include "agent/send/snapshots.h"

#include "agent/send/capture.h"
#include "agent/send/definitions.h"
#include "agent/send/link.h"
#include "agent/send/pause.h"
#include "agent/send/sender_shared.h"
#include "agent/send/snapshot_parts.h"
#include "agent/snapshot/judge.h"
#include "agent/snapshot/roots.h"

#define LISTING_PATIENCE_NS (30 * NS_PER_S) /* For a collector that has answered, and has events to store first. */
#define SILENCE_PATIENCE_NS (500 * NS_PER_MS)
#define HEARTBEAT_NS (500 * NS_PER_MS)
enum { POLL_MS = 50, MAX_REPEATS = 5 };

static const char no_memory[] = "the title had no memory left for it";

static struct attempt_state {
    const struct snapshot_order *order; /* While the title waits. */
    const char *failure;
    uint64_t begun_os_ns, pause_ns;
    uint64_t heard_os_ns;
    unsigned heard_progress;
    bool is_begun, is_answered, has_all_blocks, is_collector_silent, is_repeated;
} attempt;
static uint32_t last_id;

/* The exit waits for a link that is down in any case, and there is no later chance for its snapshot. */
static bool is_to_be_repeated(void)
{
    static unsigned repeat_count;
    return attempt.failure && attempt.order->cause == SNAPSHOT_CAUSE(EXIT) && link_is_down() &&
           ++repeat_count <= MAX_REPEATS;
}

static void let_title_go_on(void)
{
    if (!attempt.order) return;
    if (!pause_end() && !attempt.failure) attempt.failure = "the title's threads did not stay stopped";
    attempt.pause_ns = platform_now_ns() - attempt.begun_os_ns;
    attempt.is_repeated = is_to_be_repeated();
    if (attempt.is_repeated) atomic_store(&sender_shared.wants_exit_snapshot, true);
    attempt.order->release_waiter(attempt.is_collector_silent && !attempt.is_repeated);
    attempt.order = NULL;
}

/* Returns whether the snapshot goes on. */
static bool fail_if(const char *failure)
{
    if (failure && !attempt.failure) attempt.failure = failure;
    if (attempt.failure) let_title_go_on();
    return !attempt.failure;
}

static void note_sign_of_life(void)
{
    attempt.heard_os_ns = platform_now_ns();
    attempt.heard_progress = link_progress();
}

static void check_patience(uint64_t patience_ns)
{
    if (!attempt.order || platform_now_ns() - attempt.heard_os_ns < patience_ns) return;
    attempt.is_collector_silent = true;
    fail_if("the collector did not answer in time");
}

static void on_stall(void)
{
    if (link_progress() != attempt.heard_progress) note_sign_of_life();
    check_patience(PATIENCE_NS);
}

static bool goes_on(void)
{
    if (link_is_open() && !link_has_unsent() && platform_now_ns() - link_last_send_os_ns() > HEARTBEAT_NS) {
        capture_send_heartbeat();
        attempt.heard_progress = link_progress(); /* That the OS took it says nothing of the collector. */
    }
    /* With the list at hand, the rest can wait in the backlog. */
    bool has_link = attempt.has_all_blocks ? link_takes_messages() : link_is_open();
    return fail_if(has_link ? NULL : "the link to the collector was down");
}

void snapshots_receive(const Heapwire__SnapshotBlocks *message)
{
    if (!attempt.order || attempt.has_all_blocks || (message->id && message->id != last_id)) return;
    note_sign_of_life();
    attempt.is_answered = true;
    if (!message->id) return;
    if (message->refused) fail_if("the collector had no memory left for it");
    if (!attempt.failure && !blocks_add(message))
        fail_if(scratch_has_failed() ? no_memory : "the collector's list of blocks made no sense");
    attempt.has_all_blocks = message->last;
    if (message->waits && !attempt.failure) LINK_SEND(MORE_BLOCKS, more_blocks, last_id);
}

static void await_blocks(void)
{
    note_sign_of_life();
    while (goes_on() && !attempt.has_all_blocks) {
        attempt.order->obey_commands(POLL_MS);
        if (link_progress() != attempt.heard_progress) note_sign_of_life();
        check_patience(attempt.is_answered && !link_is_down() ? LISTING_PATIENCE_NS : PATIENCE_NS);
    }
}

/* A collector that has been silent on an open connection may only just have gone on. */
static bool await_word(void)
{
    while (attempt.order && link_is_open() && link_is_down()) {
        attempt.order->obey_commands(POLL_MS);
        if (link_is_down()) check_patience(SILENCE_PATIENCE_NS);
    }
    return goes_on();
}

/* The collector makes its list while the port makes its survey. */
static void examine_stopped_title(const struct platform_waiter *waiter, Heapwire__SnapshotBegin *begin)
{
    capture_flush();
    begin->time_ns = capture_time_ns();
    begin->lead_ns = platform_now_ns() - attempt.begun_os_ns;
    if (!goes_on()) return;
    attempt.is_begun = true;
    LINK_SEND(SNAPSHOT_BEGIN, snapshot_begin, begin);
    if (!goes_on() || !fail_if(platform_survey(waiter))) return;
    await_blocks();
    if (attempt.failure || !fail_if(judge_blocks(goes_on) ? NULL : no_memory)) return;
    if (pause_has_stack_lock()) roots_find_modules();
}

void snapshots_take(const struct snapshot_order *order)
{
    Heapwire__SnapshotBegin begin = HEAPWIRE__SNAPSHOT_BEGIN__INIT;
    begin.id = ++last_id;
    begin.cause = order->cause;
    begin.command = order->command;
    judge_forget(); /* A forked child may have its parent's. */
    attempt = (struct attempt_state){.order = order, .begun_os_ns = platform_now_ns()};
    note_sign_of_life();
    link_on_stall(on_stall);
    if (await_word()) capture_flush(); /* So that little is left to send while the title stands. */
    begin.time_ns = capture_time_ns();
    attempt.begun_os_ns = order->waiter ? attempt.begun_os_ns : platform_now_ns();
    if (goes_on() && fail_if(pause_begin(order->waiter))) examine_stopped_title(order->waiter, &begin);
    bool is_at_exit = order->cause == SNAPSHOT_CAUSE(EXIT);
    let_title_go_on();
    link_on_stall(NULL);
    /* Unless it has begun, there may be unsent events and gaps from before, whose times must not move. */
    if (is_at_exit && attempt.is_begun) capture_leave_out_time(attempt.pause_ns);

    definitions_send();
    if (!attempt.failure && !snapshot_parts_send()) attempt.failure = no_memory;
    Heapwire__SnapshotEnd end = HEAPWIRE__SNAPSHOT_END__INIT;
    end.begin = &begin;
    end.pause_ns = attempt.pause_ns;
    end.resident_bytes = layout.resident_bytes;
    end.unread_bytes = layout.unread_bytes;
    if (layout.doubt) end.doubt = (char *)layout.doubt;
    if (attempt.failure) end.failure = (char *)attempt.failure;
    if (attempt.is_begun || !attempt.is_repeated) LINK_SEND(SNAPSHOT_END, snapshot_end, &end);
    judge_forget();
}
