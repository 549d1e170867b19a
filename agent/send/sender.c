#include "agent/send/sender.h"

#include <string.h>

#include "agent/base/emergency.h"
#include "agent/base/warning.h"
#include "agent/record/sampler.h"
#include "agent/send/backlog.h"
#include "agent/send/choice.h"
#include "agent/send/encode.h"
#include "agent/send/goodbye.h"
#include "agent/send/patience.h"
#include "agent/send/questions.h"
#include "agent/send/redial.h"
#include "agent/send/sender_shared.h"
#include "agent/send/snapshot_orders.h"
#include "agent/send/snapshots.h"

#define LIVE_HEARTBEAT_NS (50 * NS_PER_MS) /* Moves a live session's end along while the title is quiet. */
#define IDLE_HEARTBEAT_NS (500 * NS_PER_MS)
#define SAMPLED_ROUND_NS (100 * NS_PER_MS) /* With so few events, waking is most of what the sender costs. */
#define FORK_GRACE_NS (50 * NS_PER_MS)
#define LONG_OUTAGE_NS (10 * NS_PER_S) /* A shorter one is not worth a line on the title's stderr. */
enum { IDLE_POLL_MS = 250, BUSY_POLL_MS = 50, LINK_POLL_MS = 2, MAX_EARLY_BREAKS = 5 };
enum { MIN_LANE_BYTES = 64 << 10, MIN_BACKLOG_BYTES = 256 << 10 };

struct sender_shared sender_shared;

static struct {
    struct sender_setup setup;
    unsigned kinds; /* Of the capture that runs or is to go on after a break. 0 while the title waits. */
    uint64_t session_id;
    unsigned early_break_count;
    bool is_announced;        /* The link has the capture's beginning. */
    bool is_closing;          /* The capture has stopped, and its goodbye is yet to be delivered. */
    struct patience patience; /* With that. */
    bool stop_asked, can_encode, is_connected, has_told_of_outage, is_hopeless;
    bool is_over, has_stopped;
} sender;

static void begin_capture(void)
{
    record_free_sizes = sender.setup.late;
    if (!(sender.kinds & KIND_HEAP)) choice.sample_bytes = 0;
    sampler_begin(choice.sample_bytes, sender.setup.settings->sample_seed, sender.setup.forked);
    /* What points to a sampled block mostly lies outside the sample, so a snapshot cannot tell lost from kept. */
    atomic_store(&sender_shared.wants_exit_snapshot, choice.takes_exit_snapshot && !choice.sample_bytes);
    atomic_store(&sender_shared.capturing, true);
    if (sender.setup.late) { /* Libraries may have come and gone unseen. */
        stack_unload_begin();
        stack_unload_end();
    }
    link_expect_capture();
    capture_begin(sender.kinds, sender.setup.report);
}

static void stop_recording(void)
{
    questions_take(false, false);
    capture_end();
    atomic_store(&sender_shared.wants_exit_snapshot, false);
    snapshot_orders_cancel();
}

static void end_capture(void)
{
    stop_recording();
    link_end_capture();
    goodbye_forget();
    sender.setup.late = true;
    sender.is_announced = sender.is_closing = sender.stop_asked = false;
    sender.early_break_count = 0;
    atomic_store(&sender_shared.capturing, false);
    platform_wake(&sender_shared.finish);
}

static void choose_capture(unsigned kinds, const Heapwire__StartCapture *start)
{
    choice_make(sender.setup.settings, start);
    sender.session_id = 0;
    /* If none of them can be seen, a notice says so. */
    sender.kinds = kinds & sender.setup.possible_kinds ? kinds & sender.setup.possible_kinds : kinds;
}

/* An event takes several times the room in a lane, so the backlog gets most of the buffer. */
static void divide_buffer(const struct settings *settings)
{
    uint64_t lane_bytes = settings->buffer_bytes / 4, backlog_bytes = settings->buffer_bytes - lane_bytes;
    if (lane_bytes < MIN_LANE_BYTES) lane_bytes = MIN_LANE_BYTES;
    buffer_init(lane_bytes, settings->drop_when_full);
    link_init(settings, backlog_bytes < MIN_BACKLOG_BYTES ? MIN_BACKLOG_BYTES : backlog_bytes);
    redial_init(lane_bytes);
}

void sender_init(struct sender_setup setup)
{
    const struct settings *settings = setup.settings;
    memset(&sender_shared, 0, sizeof sender_shared);
    memset(&sender, 0, sizeof sender);
    sender.setup = setup;
    sender_shared.settings = settings;
    atomic_store(&sender_shared.fork_grace, setup.forked ? GRACE_RUNNING : GRACE_OVER);
    clock_init(settings->os_clock);
    emergency_init();
    divide_buffer(settings);
    record_free_stacks = settings->free_stacks;
    record_close_gate(false); /* A child may have been forked while it was closed. */
    atomic_store(&sender_shared.preparing, settings->hooks[0] != '\0');
    questions_take(false, false);
    goodbye_forget();
    snapshot_orders_cancel();
    choose_capture(settings->kinds, &(Heapwire__StartCapture)HEAPWIRE__START_CAPTURE__INIT);
    if (sender.kinds && !setup.is_attached)
        begin_capture();
    else
        end_capture();
}

/* Once the link is open. A capture that began with the process is running already. */
static void open_capture(void)
{
    static const char no_hooks[] = HOOK_SPEC_FAILURE "libheapwire.a cannot set hooks: use libheapwire.so";
    const struct sender_setup *setup = &sender.setup;
    if (!setup->prepare && choice.hooks[0]) warning_add_notice(KIND_CUSTOM, no_hooks);
    atomic_store(&sender_shared.preparing, true);
    questions_take(false, true);
    questions_set_late(sender.early_break_count && atomic_load(&sender_shared.started));
    bool has_hooks = !setup->prepare || setup->prepare(choice.hooks);
    questions_set_late(false);
    atomic_store(&sender_shared.preparing, false);
    if (!has_hooks && setup->is_attached) link_close();
    if (!link_is_open()) return;
    questions_take(true, false);
    if (!atomic_load(&sender_shared.capturing)) begin_capture();
    Heapwire__CaptureBegin *begin = choice_describe(setup->settings);
    begin->previous_session_id = sender.session_id;
    begin->late = setup->late;
    sender.is_announced = true;
    capture_announce(begin);
}

/* About the modules that were loaded while the link was down. A title that is ending may hold the loader's lock. */
static void ask_missed_questions(void)
{
    if (!sender.setup.ask_again || link_is_down() || atomic_load(&sender_shared.finish) != FINISH_NONE) return;
    if (!questions_take_missed()) return;
    questions_set_late(true);
    questions_take(false, true);
    sender.setup.ask_again();
    questions_take(true, false);
    questions_set_late(false);
}

static void end_closing(bool is_delivered)
{
    if (sender.setup.is_attached) link_close();
    sender.has_stopped = is_delivered;
    sender.is_over = sender.setup.is_attached;
    end_capture();
}

static void start_on_command(const Heapwire__StartCapture *start)
{
    if (sender.kinds || !link_is_open() || sender.setup.is_attached) return;
    if (sender.is_closing) end_closing(true);
    choose_capture(start->kinds & KIND_ALL ? start->kinds & KIND_ALL : KIND_ALL, start);
    open_capture();
}

static void note_session(uint64_t id)
{
    sender.session_id = id;
    sender_report_started();
}

static void obey(const Heapwire__AgentCommand *command)
{
    switch (command->command_case) {
    case HEAPWIRE__AGENT_COMMAND__COMMAND_SESSION_ID: note_session(command->session_id); break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_GOODBYE_RECEIVED: goodbye_note_receipt(); break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_START: start_on_command(command->start); break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_STOP: sender.stop_asked = sender.kinds != 0; break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_MARK: record_mark((char *)command->mark.data, command->mark.len); break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_FOUND_FUNCTIONS: questions_answer(command->found_functions); break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_TAKE_SNAPSHOT:
        if (sender.kinds) snapshot_orders_note_command(command->take_snapshot);
        break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_SNAPSHOT_BLOCKS: snapshots_receive(command->snapshot_blocks); break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_ERROR:
        WARN("the collector at ", sender.setup.settings->collector, " ended the connection: ", command->error->message);
        sender.kinds = 0; /* A session that it cut short on purpose is not to come back. */
        link_close();
        link_end_capture();
        break;
    default: break;
    }
}

static void obey_commands(unsigned timeout_ms)
{
    for (const Heapwire__AgentCommand *command; (command = link_receive(timeout_ms)); timeout_ms = 0) obey(command);
}

static const char *what_follows(void)
{
    return sender.setup.is_attached ? "" : "; the title runs on while the agent retries";
}

/* The session cannot go on. Unless the capture was to end, a new one continues it when the link is open. */
static void lose_capture(void)
{
    if (sender.stop_asked) sender.kinds = 0;
    if (sender.setup.is_attached) link_close();
    sender.is_over = sender.setup.is_attached;
    end_capture();
    sender_report_started();
}

/* A capture that began with the process is exact only if it is not begun again, so it outlasts a few breaks. */
static bool outlasts_early_break(void)
{
    return sender.kinds && !sender.is_announced && link_takes_messages() && !sender.setup.is_attached &&
           ++sender.early_break_count <= MAX_EARLY_BREAKS;
}

static void note_break(void)
{
    obey_commands(0);
    sender.is_connected = false;
    redial_note_break();
    questions_note_break();
    if (sender.is_closing && goodbye_is_delivered()) end_closing(true);
    if (sender.is_over || link_keeps_capture() || outlasts_early_break()) return;
    if (goodbye_is_delivered()) goodbye_settle();
    if ((sender.kinds || sender.setup.is_attached) && atomic_load(&sender_shared.finish) != FINISH_DONE)
        WARN("lost the collector at ", sender.setup.settings->collector, what_follows());
    lose_capture();
}

static void note_failed_attempt(enum link_result result, const char *why)
{
    const char *collector = sender.setup.settings->collector;
    if (link_keeps_capture()) {
        if (sender.setup.is_attached || (result != LINK_REFUSED && redial_outage_ns() < LONG_OUTAGE_NS)) return;
        if (sender.has_told_of_outage) return;
        sender.has_told_of_outage = true;
        if (WARN("lost the collector at ", collector, " (", why, "); the agent keeps the events and retries"))
            warning_allow_another();
        return;
    }
    if (result == LINK_BROKEN && outlasts_early_break()) return;
    sender.is_hopeless = result == LINK_REFUSED;
    if (sender.is_hopeless)
        WARN("not recording: the collector at ", collector, " refused the agent: ", why);
    else
        WARN("no collector at ", collector, " (", why, ")", what_follows());
    lose_capture();
}

/* Deals with a break, and takes one step towards a new connection. It may take any lock, unlike the link itself. */
static void tend_link(void)
{
    if (sender.is_connected && !link_is_open()) note_break();
    bool is_urgent = atomic_load(&sender_shared.exit_awaits_link) ||
                     (goodbye_stands() && (sender.kinds || sender.setup.is_attached)); /* Somebody waits for it. */
    link_be_impatient(is_urgent);
    /* After a goodbye, the end of the connection is the end of the session. */
    if (link_is_open() || sender.is_hopeless || sender.is_over || goodbye_is_delivered()) return;
    if (!sender.can_encode && !(sender.can_encode = encode_init())) {
        WARN("not recording: out of memory");
        sender.is_hopeless = true;
        lose_capture();
        return;
    }
    const char *why;
    enum link_result result = redial(link_takes_messages() ? LINK_POLL_MS : BUSY_POLL_MS, is_urgent, &why);
    sender.is_connected = link_is_open();
    if (result == LINK_RESUMED && link_session_id()) note_session(link_session_id());
    if (result == LINK_NOT_RESUMED) {
        char digits[WARNING_NUMBER_BYTES];
        WARN("the collector at ", sender.setup.settings->collector, " did not resume the session (", why,
             "), so up to ", warning_number(digits, link_undelivered_events()), " events are lost");
        lose_capture();
    }
    if (result != LINK_PENDING && !sender.is_connected) note_failed_attempt(result, why);
    if (sender.is_connected && !sender.kinds) sender_report_started();
}

/* Waits for a moment at most, and less if there is work. */
static void rest(unsigned timeout_ms)
{
    if (link_is_open())
        obey_commands(timeout_ms);
    else if (!link_is_opening())
        platform_wait(&sender_shared.must_leave, atomic_load(&sender_shared.must_leave),
                      link_takes_messages() ? ROUND_NS : timeout_ms * NS_PER_MS);
}

const Heapwire__FoundFunctions *sender_ask(Heapwire__FindFunctions *question)
{
    bool is_sender = platform_local()->is_agent;
    /* A title that has asked for no hook is not to stand still for long. */
    uint64_t deadline_ns =
        platform_now_ns() + (question->n_functions ? ANSWER_WAIT_NS : (is_sender ? 5 : 1) * PATIENCE_NS);
    questions_post(question);
    sender_interrupt();
    while (questions_is_open() && questions_are_taken() && platform_now_ns() < deadline_ns) {
        if (atomic_load(&sender_shared.must_leave)) break;
        if (!is_sender) {
            questions_sleep();
        } else if (link_is_open()) {
            questions_send();
            obey_commands(BUSY_POLL_MS);
        } else if (link_takes_messages() && !sender.is_announced) {
            rest(BUSY_POLL_MS);
            tend_link();
        } else {
            break;
        }
    }
    return questions_collect();
}

static void stop_on_command(void)
{
    goodbye_say_plainly(HEAPWIRE__GOODBYE__CAUSE__CAUSE_STOPPED);
    stop_recording();
    atomic_store(&sender_shared.unrecorded_child_count, 0);
    sender.kinds = 0;
    sender.is_closing = true;
    sender.patience = patience_begin();
}

/* The launcher that has attached waits for this. Any other title has time. */
static void serve_closing(void)
{
    atomic_store(&sender_shared.flushes_done, atomic_load(&sender_shared.flushes_asked));
    if (!goodbye_is_delivered()) rest(BUSY_POLL_MS);
    if (!sender.is_closing) return;
    if (goodbye_is_delivered()) {
        end_closing(true);
    } else if (sender.setup.is_attached && link_keeps_capture() && patience_for_goodbye_has_run_out(&sender.patience)) {
        patience_warn_of_loss();
        end_closing(false);
    }
}

void sender_stop(void)
{
    sender.stop_asked = true;
    if (sender.kinds || sender.is_closing || sender.is_over) return;
    end_closing(true);
}

uint64_t sender_session_id(void)
{
    return sender.session_id;
}

bool sender_is_over(void)
{
    return sender.is_over;
}

bool sender_has_stopped(void)
{
    return sender.has_stopped;
}

static void flush_as_asked(unsigned flushes_asked)
{
    if (!link_is_down()) capture_flush();
    while (link_has_unsent() && !link_is_down() && !atomic_load(&sender_shared.must_leave)) obey_commands(BUSY_POLL_MS);
    atomic_store(&sender_shared.flushes_done, flushes_asked);
    platform_wake(&sender_shared.flushes_done);
}

static void pump(void)
{
    if (capture_pump() || link_is_opening()) return;
    bool awaits_word = !atomic_load(&sender_shared.started) || questions_is_open() || snapshot_orders_await_delivery();
    if (link_is_open() && !link_is_down() && (awaits_word || link_has_unsent()))
        obey_commands(LINK_POLL_MS);
    else if (link_room() == LINK_HAS_NO_ROOM)
        rest(ROUND_NS / NS_PER_MS);
    else
        buffer_sleep(choice.sample_bytes ? SAMPLED_ROUND_NS : ROUND_NS);
}

/* One round of a capture that the link has been told of. */
static void serve_capture(void)
{
    ask_missed_questions();
    questions_send();
    snapshot_orders_note_delivery();
    unsigned finish = atomic_load(&sender_shared.finish), flushes_asked = atomic_load(&sender_shared.flushes_asked);
    if (finish == FINISH_ASKED) {
        goodbye_say_as_asked();
    } else if (finish == FINISH_TAKEN) {
        if (!goodbye_is_delivered()) rest(BUSY_POLL_MS);
        if (goodbye_is_delivered()) goodbye_settle();
    } else if (finish != FINISH_NONE) {
        platform_wait(&sender_shared.finish, finish, ROUND_NS);
    } else if (goodbye_stands()) {
        goodbye_take_back();
    } else if (sender.stop_asked) {
        stop_on_command();
    } else if (flushes_asked != atomic_load(&sender_shared.flushes_done)) {
        flush_as_asked(flushes_asked);
    } else if (!snapshot_orders_serve(obey_commands)) {
        pump();
    }
}

/* A goodbye is followed by none until it is delivered. The process is then about to end, and this thread with it. If
 * that happens in the middle of a send, Wine never closes the socket, and the session stays live. */
static bool is_heartbeat_due(void)
{
    if (!link_is_open() || link_has_unsent() || (goodbye_stands() && goodbye_age_ns() <= IDLE_HEARTBEAT_NS))
        return false;
    bool is_live = sender.kinds && !goodbye_stands();
    return platform_now_ns() - link_last_send_os_ns() > (is_live ? LIVE_HEARTBEAT_NS : IDLE_HEARTBEAT_NS);
}

static bool is_capture_to_open(void)
{
    /* A title that is ending gets no new session. */
    bool is_wanted = atomic_load(&sender_shared.capturing) || atomic_load(&sender_shared.finish) == FINISH_NONE;
    return link_is_open() && sender.kinds && !sender.is_announced && is_wanted;
}

void sender_serve_once(void)
{
    uint64_t resume_os_ns = atomic_load(&sender_shared.resume_os_ns);
    if (resume_os_ns && platform_now_ns() >= resume_os_ns) sender_resume(0);
    tend_link();
    if (is_capture_to_open()) open_capture();
    if (sender.is_over) return;
    if (sender.is_closing) {
        serve_closing();
    } else if (sender.kinds && sender.is_announced) {
        serve_capture();
    } else if (atomic_load(&sender_shared.capturing)) {
        if (sender.kinds && sender.can_encode) pump();
    } else {
        capture_end(); /* Calls that were under way when it stopped may have come in since. */
        rest(IDLE_POLL_MS);
    }
}

void sender_give_up(void)
{
    if (link_keeps_capture() && !goodbye_is_delivered()) patience_warn_of_loss();
    sender.is_hopeless = true;
    link_close();
    end_capture();
}

bool sender_connect(void)
{
    do {
        tend_link();
    } while (link_is_opening());
    if (is_capture_to_open()) open_capture();
    return link_is_open();
}

void sender_run(void)
{
    while (atomic_load(&sender_shared.fork_grace) != GRACE_OVER) {
        buffer_sleep(FORK_GRACE_NS);
        if (atomic_load(&sender_shared.must_leave)) return;
        sender_move_grace(GRACE_RUNNING, GRACE_OVER);
    }
    /* Requests to leave come in series, and do not end the long wait for a command. */
    if (link_is_open() && !sender.kinds) platform_wait(&sender_shared.must_leave, false, ROUND_NS);
    while (!sender.is_over) {
        if (sender.setup.between_rounds) sender.setup.between_rounds();
        if (atomic_load(&sender_shared.must_leave)) return;
        sender_serve_once();
        obey_commands(0);
        if (is_heartbeat_due()) capture_send_heartbeat();
        backlog_trim();
    }
}

void sender_ask_to_leave(bool is_asked)
{
    link_hurry(is_asked);
    atomic_store(&sender_shared.must_leave, is_asked);
    if (!is_asked) return;
    platform_wake(&sender_shared.must_leave);
    sender_interrupt();
}

static void deliver_goodbye(void)
{
    struct patience patience = patience_begin();
    while (goodbye_stands() && !goodbye_is_delivered()) {
        if (patience_for_goodbye_has_run_out(&patience)) {
            if (link_keeps_capture()) patience_warn_of_loss();
            return;
        }
        rest(BUSY_POLL_MS);
        tend_link();
    }
}

void sender_end_confined(const char *notice)
{
    if (sender.kinds && !sender.is_announced && link_is_opening()) sender_connect();
    if (sender.kinds && sender.is_announced) {
        if (goodbye_stands()) goodbye_take_back();
        warning_add_notice(KIND_ALL, notice);
        goodbye_say_plainly(HEAPWIRE__GOODBYE__CAUSE__CAUSE_CONFINED);
    }
    deliver_goodbye();
    if (sender.setup.is_attached) WARN(notice);
    link_close();
    end_capture();
}
