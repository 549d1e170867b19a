#include "agent/send/sender.h"

#include <string.h>

#include "agent/base/emergency.h"
#include "agent/base/warning.h"
#include "agent/record/sampler.h"
#include "agent/send/backlog.h"
#include "agent/send/breaks.h"
#include "agent/send/choice.h"
#include "agent/send/goodbye.h"
#include "agent/send/patience.h"
#include "agent/send/questions.h"
#include "agent/send/redial.h"
#include "agent/send/sender_shared.h"
#include "agent/send/sender_state.h"
#include "agent/send/snapshot_orders.h"
#include "agent/send/snapshots.h"

#define LIVE_HEARTBEAT_NS (50 * NS_PER_MS) /* Moves a live session's end along while the title is quiet. */
#define IDLE_HEARTBEAT_NS (500 * NS_PER_MS)
#define SAMPLED_ROUND_NS (100 * NS_PER_MS) /* With so few events, waking is most of what the sender costs. */
#define FORK_GRACE_NS (50 * NS_PER_MS)
enum { IDLE_POLL_MS = 250 };
enum { MIN_LANE_BYTES = 64 << 10, MIN_BACKLOG_BYTES = 256 << 10 };

struct sender_shared sender_shared;
struct sender_state sender_state;

static void begin_capture(void)
{
    record_free_sizes = sender_state.setup.late;
    if (!(sender_state.kinds & KIND_HEAP)) choice.sample_bytes = 0;
    sampler_begin(choice.sample_bytes, sender_state.setup.settings->sample_seed, sender_state.setup.forked);
    /* What points to a sampled block mostly lies outside the sample, so a snapshot cannot tell lost from kept. */
    atomic_store(&sender_shared.wants_exit_snapshot, choice.takes_exit_snapshot && !choice.sample_bytes);
    atomic_store(&sender_shared.capturing, true);
    if (sender_state.setup.late) { /* Libraries may have come and gone unseen. */
        stack_unload_begin();
        stack_unload_end();
    }
    link_expect_capture();
    capture_begin(sender_state.kinds, sender_state.setup.report);
}

static void stop_recording(void)
{
    questions_take(false, false);
    capture_end();
    atomic_store(&sender_shared.wants_exit_snapshot, false);
    snapshot_orders_cancel();
}

void sender_end_capture(void)
{
    stop_recording();
    link_end_capture();
    goodbye_forget();
    sender_state.setup.late = true;
    sender_state.is_announced = sender_state.is_closing = sender_state.stop_asked = false;
    sender_state.early_break_count = 0;
    atomic_store(&sender_shared.capturing, false);
    platform_wake(&sender_shared.finish);
}

static void choose_capture(unsigned kinds, const Heapwire__StartCapture *start)
{
    choice_make(sender_state.setup.settings, start);
    sender_state.session_id = 0;
    /* If none of them can be seen, a notice says so. */
    sender_state.kinds = kinds & sender_state.setup.possible_kinds ? kinds & sender_state.setup.possible_kinds : kinds;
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
    memset(&sender_state, 0, sizeof sender_state);
    sender_state.setup = setup;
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
    if (sender_state.kinds && !setup.is_attached)
        begin_capture();
    else
        sender_end_capture();
}

/* Once the link is open. A capture that began with the process is running already. */
static void open_capture(void)
{
    static const char no_hooks[] = HOOK_SPEC_FAILURE "libheapwire.a cannot set hooks: use libheapwire.so";
    const struct sender_setup *setup = &sender_state.setup;
    if (!setup->prepare && choice.hooks[0]) warning_add_notice(KIND_CUSTOM, no_hooks);
    atomic_store(&sender_shared.preparing, true);
    questions_take(false, true);
    questions_set_late(sender_state.early_break_count && atomic_load(&sender_shared.started));
    bool has_hooks = !setup->prepare || setup->prepare(choice.hooks);
    questions_set_late(false);
    atomic_store(&sender_shared.preparing, false);
    if (!has_hooks && setup->is_attached) link_close();
    if (!link_is_open()) return;
    questions_take(true, false);
    if (!atomic_load(&sender_shared.capturing)) begin_capture();
    Heapwire__CaptureBegin *begin = choice_describe(setup->settings);
    begin->previous_session_id = sender_state.session_id;
    begin->late = setup->late;
    sender_state.is_announced = true;
    capture_announce(begin);
}

/* About the modules that were loaded while the link was down. A title that is ending may hold the loader's lock. */
static void ask_missed_questions(void)
{
    if (!sender_state.setup.ask_again || link_is_down() || atomic_load(&sender_shared.finish) != FINISH_NONE) return;
    if (!questions_take_missed()) return;
    questions_set_late(true);
    questions_take(false, true);
    sender_state.setup.ask_again();
    questions_take(true, false);
    questions_set_late(false);
}

void sender_end_closing(bool is_delivered)
{
    if (sender_state.setup.is_attached) link_close();
    sender_state.has_stopped = is_delivered;
    sender_state.is_over = sender_state.setup.is_attached;
    sender_end_capture();
}

static void start_on_command(const Heapwire__StartCapture *start)
{
    if (sender_state.kinds || !link_is_open() || sender_state.setup.is_attached) return;
    if (sender_state.is_closing) sender_end_closing(true);
    choose_capture(start->kinds & KIND_ALL ? start->kinds & KIND_ALL : KIND_ALL, start);
    open_capture();
}

void sender_note_session(uint64_t id)
{
    sender_state.session_id = id;
    sender_report_started();
}

static void obey(const Heapwire__AgentCommand *command)
{
    switch (command->command_case) {
    case HEAPWIRE__AGENT_COMMAND__COMMAND_SESSION_ID: sender_note_session(command->session_id); break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_GOODBYE_RECEIVED: goodbye_note_receipt(); break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_START: start_on_command(command->start); break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_STOP: sender_state.stop_asked = sender_state.kinds != 0; break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_MARK: record_mark((char *)command->mark.data, command->mark.len); break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_FOUND_FUNCTIONS: questions_answer(command->found_functions); break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_TAKE_SNAPSHOT:
        if (sender_state.kinds) snapshot_orders_note_command(command->take_snapshot);
        break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_SNAPSHOT_BLOCKS: snapshots_receive(command->snapshot_blocks); break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_ERROR:
        WARN("the collector at ", sender_state.setup.settings->collector,
             " ended the connection: ", command->error->message);
        sender_state.kinds = 0; /* A session that it cut short on purpose is not to come back. */
        link_close();
        link_end_capture();
        break;
    default: break;
    }
}

void sender_obey_commands(unsigned timeout_ms)
{
    for (const Heapwire__AgentCommand *command; (command = link_receive(timeout_ms)); timeout_ms = 0) obey(command);
}

/* Waits for a moment at most, and less if there is work. */
static void rest(unsigned timeout_ms)
{
    if (link_is_open())
        sender_obey_commands(timeout_ms);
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
            sender_obey_commands(BUSY_POLL_MS);
        } else if (link_takes_messages() && !sender_state.is_announced) {
            rest(BUSY_POLL_MS);
            breaks_tend();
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
    sender_state.kinds = 0;
    sender_state.is_closing = true;
    sender_state.patience = patience_begin();
}

/* The launcher that has attached waits for this. Any other title has time. */
static void serve_closing(void)
{
    atomic_store(&sender_shared.flushes_done, atomic_load(&sender_shared.flushes_asked));
    if (!goodbye_is_delivered()) rest(BUSY_POLL_MS);
    if (!sender_state.is_closing) return;
    if (goodbye_is_delivered()) {
        sender_end_closing(true);
    } else if (sender_state.setup.is_attached && link_keeps_capture() &&
               patience_for_goodbye_has_run_out(&sender_state.patience)) {
        patience_warn_of_loss();
        sender_end_closing(false);
    }
}

void sender_stop(void)
{
    sender_state.stop_asked = true;
    if (sender_state.kinds || sender_state.is_closing || sender_state.is_over) return;
    sender_end_closing(true);
}

uint64_t sender_session_id(void)
{
    return sender_state.session_id;
}

bool sender_is_over(void)
{
    return sender_state.is_over;
}

bool sender_has_stopped(void)
{
    return sender_state.has_stopped;
}

static void flush_as_asked(unsigned flushes_asked)
{
    if (!link_is_down()) capture_flush();
    while (link_has_unsent() && !link_is_down() && !atomic_load(&sender_shared.must_leave))
        sender_obey_commands(BUSY_POLL_MS);
    atomic_store(&sender_shared.flushes_done, flushes_asked);
    platform_wake(&sender_shared.flushes_done);
}

static void pump(void)
{
    if (capture_pump() || link_is_opening()) return;
    bool awaits_word = !atomic_load(&sender_shared.started) || questions_is_open() || snapshot_orders_await_delivery();
    if (link_is_open() && !link_is_down() && (awaits_word || link_has_unsent()))
        sender_obey_commands(LINK_POLL_MS);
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
    } else if (sender_state.stop_asked) {
        stop_on_command();
    } else if (flushes_asked != atomic_load(&sender_shared.flushes_done)) {
        flush_as_asked(flushes_asked);
    } else if (!snapshot_orders_serve(sender_obey_commands)) {
        pump();
    }
}

/* A goodbye is followed by none until it is delivered. The process is then about to end, and this thread with it. If
 * that happens in the middle of a send, Wine never closes the socket, and the session stays live. */
static bool is_heartbeat_due(void)
{
    if (!link_is_open() || link_has_unsent() || (goodbye_stands() && goodbye_age_ns() <= IDLE_HEARTBEAT_NS))
        return false;
    bool is_live = sender_state.kinds && !goodbye_stands();
    return platform_now_ns() - link_last_send_os_ns() > (is_live ? LIVE_HEARTBEAT_NS : IDLE_HEARTBEAT_NS);
}

static bool is_capture_to_open(void)
{
    /* A title that is ending gets no new session. */
    bool is_wanted = atomic_load(&sender_shared.capturing) || atomic_load(&sender_shared.finish) == FINISH_NONE;
    return link_is_open() && sender_state.kinds && !sender_state.is_announced && is_wanted;
}

void sender_serve_once(void)
{
    uint64_t resume_os_ns = atomic_load(&sender_shared.resume_os_ns);
    if (resume_os_ns && platform_now_ns() >= resume_os_ns) sender_resume(0);
    breaks_tend();
    if (is_capture_to_open()) open_capture();
    if (sender_state.is_over) return;
    if (sender_state.is_closing) {
        serve_closing();
    } else if (sender_state.kinds && sender_state.is_announced) {
        serve_capture();
    } else if (atomic_load(&sender_shared.capturing)) {
        if (sender_state.kinds && sender_state.can_encode) pump();
    } else {
        capture_end(); /* Calls that were under way when it stopped may have come in since. */
        rest(IDLE_POLL_MS);
    }
}

void sender_give_up(void)
{
    if (link_keeps_capture() && !goodbye_is_delivered()) patience_warn_of_loss();
    sender_state.is_hopeless = true;
    link_close();
    sender_end_capture();
}

bool sender_connect(void)
{
    do {
        breaks_tend();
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
    if (link_is_open() && !sender_state.kinds) platform_wait(&sender_shared.must_leave, false, ROUND_NS);
    while (!sender_state.is_over) {
        if (sender_state.setup.between_rounds) sender_state.setup.between_rounds();
        if (atomic_load(&sender_shared.must_leave)) return;
        sender_serve_once();
        sender_obey_commands(0);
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
        breaks_tend();
    }
}

void sender_end_confined(const char *notice)
{
    if (sender_state.kinds && !sender_state.is_announced && link_is_opening()) sender_connect();
    if (sender_state.kinds && sender_state.is_announced) {
        if (goodbye_stands()) goodbye_take_back();
        warning_add_notice(KIND_ALL, notice);
        goodbye_say_plainly(HEAPWIRE__GOODBYE__CAUSE__CAUSE_CONFINED);
    }
    deliver_goodbye();
    if (sender_state.setup.is_attached) WARN(notice);
    link_close();
    sender_end_capture();
}
