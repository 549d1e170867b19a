#include "agent/send/sender.h"

#include <string.h>

#include "agent/base/emergency.h"
#include "agent/base/warning.h"
#include "agent/record/sampler.h"
#include "agent/send/capture.h"
#include "agent/send/encode.h"
#include "agent/send/link.h"
#include "agent/send/questions.h"
#include "agent/send/sender_shared.h"
#include "agent/send/snapshots.h"
#include "proto/wire/naming.h"

#define LIVE_HEARTBEAT_NS (50 * NS_PER_MS) /* Moves a live session's end along while the title is quiet. */
#define IDLE_HEARTBEAT_NS (500 * NS_PER_MS)
#define RETRY_NS (500 * NS_PER_MS)
#define FORK_GRACE_NS (50 * NS_PER_MS)
enum { IDLE_POLL_MS = 250, BUSY_POLL_MS = 50, START_POLL_MS = 2 };

struct sender_shared sender_shared;

static struct {
    struct sender_setup setup;
    unsigned kinds; /* Of the capture that runs or is to go on after a break. 0 while the title waits. */
    char name[WIRE_MAX_NAME_BYTES + 1];
    char hooks[HOOK_SPEC_LIST_BYTES];
    char scan_pools[WIRE_MAX_NAME_BYTES + 1];
    char keep[sizeof((struct settings *)0)->keep];
    uint64_t sample_bytes;
    bool are_hooks_commanded, takes_exit_snapshot;
    uint32_t snapshot_command; /* The newest that is yet to be obeyed, or 0. */
    uint64_t session_id;
    unsigned goodbyes_unanswered;
    uint64_t receipt_os_ns; /* When a goodbye was last answered. */
    uint64_t retry_os_ns;   /* No attempt to connect comes sooner. */
    bool stop_asked, said_goodbye, can_encode, is_hopeless;
    bool is_over, has_stopped;
} sender;

static void begin_capture(void)
{
    record_free_sizes = sender.setup.late;
    if (!(sender.kinds & KIND_HEAP)) sender.sample_bytes = 0;
    sampler_begin(sender.sample_bytes, sender.setup.settings->sample_seed, sender.setup.forked);
    /* What points to a sampled block mostly lies outside the sample, so a snapshot cannot tell lost from kept. */
    atomic_store(&sender_shared.wants_exit_snapshot, sender.takes_exit_snapshot && !sender.sample_bytes);
    atomic_store(&sender_shared.capturing, true);
    if (sender.setup.late) { /* Libraries may have come and gone unseen. */
        stack_unload_begin();
        stack_unload_end();
    }
    capture_begin(sender.kinds, sender.setup.report);
}

static void end_capture(void)
{
    questions_take(false, false);
    capture_end();
    sender.setup.late = true;
    sender.said_goodbye = sender.stop_asked = false;
    sender.snapshot_command = 0;
    atomic_store(&sender_shared.capturing, false);
    platform_wake(&sender_shared.finish);
}

static void choose_text(char *out, size_t capacity, ProtobufCBinaryData given, const char *otherwise)
{
    if (!given.len) given = link_text(otherwise);
    size_t length = given.len < capacity ? given.len : capacity - 1;
    memcpy(out, given.data, length);
    out[length] = '\0';
}

/* What `start` leaves empty is as the settings have it. */
static void choose_capture(unsigned kinds, const Heapwire__StartCapture *start)
{
    const struct settings *settings = sender.setup.settings;
    choose_text(sender.name, sizeof sender.name, start->name, settings->name);
    choose_text(sender.hooks, sizeof sender.hooks, start->hooks, settings->hooks);
    choose_text(sender.scan_pools, sizeof sender.scan_pools, start->scan_pools, settings->scan_pools);
    choose_text(sender.keep, sizeof sender.keep, start->keep, settings->keep);
    sender.sample_bytes = start->sample_bytes ? start->sample_bytes : settings->sample_bytes;
    sender.are_hooks_commanded = start->hooks.len != 0;
    sender.takes_exit_snapshot = settings->exit_snapshot && !start->no_snapshot;
    sender.session_id = 0;
    /* If none of them can be seen, a notice says so. */
    sender.kinds = kinds & sender.setup.possible_kinds ? kinds & sender.setup.possible_kinds : kinds;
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
    buffer_init(settings->buffer_bytes, settings->drop_when_full);
    record_free_stacks = settings->free_stacks;
    record_close_gate(false); /* A child may have been forked while it was closed. */
    atomic_store(&sender_shared.preparing, settings->hooks[0] != '\0');
    questions_take(false, false);
    choose_capture(settings->kinds, &(Heapwire__StartCapture)HEAPWIRE__START_CAPTURE__INIT);
    if (sender.kinds && !setup.is_attached)
        begin_capture();
    else
        end_capture();
}

static void announce_capture(void)
{
    ProtobufCBinaryData labels[NAMING_MAX_LABELS];
    Heapwire__CaptureBegin begin = HEAPWIRE__CAPTURE_BEGIN__INIT;
    begin.name = link_text(sender.name);
    begin.no_free_stacks = !sender.setup.settings->free_stacks;
    begin.previous_session_id = sender.session_id;
    begin.late = sender.setup.late;
    begin.reports_hooks = sender.are_hooks_commanded;
    begin.takes_snapshots = true;
    begin.scan_pools = link_text(sender.scan_pools);
    begin.keep = link_text(sender.keep);
    begin.sample_bytes = sender.sample_bytes;
    begin.labels = labels;
    struct naming_labels given = naming_labels_of(sender.setup.settings->labels);
    while (begin.n_labels < NAMING_MAX_LABELS && naming_labels_next(&given))
        labels[begin.n_labels++] = (ProtobufCBinaryData){given.length, (uint8_t *)given.label};
    capture_announce(&begin);
}

/* Once the link is open. A capture that began with the process is running already. */
static void open_capture(void)
{
    static const char no_hooks[] = HOOK_SPEC_FAILURE "libheapwire.a cannot set hooks: use libheapwire.so";
    const struct sender_setup *setup = &sender.setup;
    if (!setup->prepare && sender.hooks[0]) warning_add_notice(KIND_CUSTOM, no_hooks);
    atomic_store(&sender_shared.preparing, true);
    questions_take(false, true);
    bool has_hooks = !setup->prepare || setup->prepare(sender.hooks);
    atomic_store(&sender_shared.preparing, false);
    if (!has_hooks && setup->is_attached) link_close();
    if (!link_is_open()) return;
    questions_take(true, false);
    if (!atomic_load(&sender_shared.capturing)) begin_capture();
    announce_capture();
}

static void start_on_command(const Heapwire__StartCapture *start)
{
    if (sender.kinds || !link_is_open()) return;
    choose_capture(start->kinds & KIND_ALL ? start->kinds & KIND_ALL : KIND_ALL, start);
    open_capture();
}

static void obey(const Heapwire__AgentCommand *command)
{
    switch (command->command_case) {
    case HEAPWIRE__AGENT_COMMAND__COMMAND_SESSION_ID:
        sender.session_id = command->session_id;
        sender_report_started();
        break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_GOODBYE_RECEIVED:
        if (sender.goodbyes_unanswered) sender.goodbyes_unanswered--;
        sender.receipt_os_ns = platform_now_ns();
        break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_START: start_on_command(command->start); break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_STOP: sender.stop_asked = sender.kinds != 0; break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_MARK: record_mark((char *)command->mark.data, command->mark.len); break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_FOUND_FUNCTIONS: questions_answer(command->found_functions); break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_TAKE_SNAPSHOT:
        if (sender.kinds) sender.snapshot_command = command->take_snapshot;
        break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_SNAPSHOT_BLOCKS: snapshots_receive(command->snapshot_blocks); break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_ERROR:
        WARN("the collector at ", sender.setup.settings->collector, " ended the connection: ", command->error->message);
        sender.kinds = 0; /* A session that it cut short on purpose is not to come back as a new one. */
        link_close();
        break;
    default: break;
    }
}

static void obey_commands(unsigned timeout_ms)
{
    for (const Heapwire__AgentCommand *command; (command = link_receive(timeout_ms)); timeout_ms = 0) obey(command);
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
        if (atomic_load(&sender_shared.must_leave) || (is_sender && !link_is_open())) break;
        if (is_sender) {
            questions_send();
            obey_commands(BUSY_POLL_MS);
        } else {
            questions_sleep();
        }
    }
    return questions_collect();
}

static void say_goodbye(Heapwire__Goodbye *goodbye)
{
    goodbye->unrecorded_child_count = atomic_load(&sender_shared.unrecorded_child_count);
    capture_say_goodbye(goodbye);
    sender.goodbyes_unanswered++;
}

static void await_receipts(void)
{
    while (link_is_open() && sender.goodbyes_unanswered) obey_commands(BUSY_POLL_MS);
}

static void stop_on_command(void)
{
    Heapwire__Goodbye goodbye = HEAPWIRE__GOODBYE__INIT;
    goodbye.cause = HEAPWIRE__GOODBYE__CAUSE__CAUSE_STOPPED;
    say_goodbye(&goodbye);
    sender.kinds = 0;
    end_capture();
    atomic_store(&sender_shared.unrecorded_child_count, 0);
    if (!sender.setup.is_attached) return;
    await_receipts();
    sender.has_stopped = !sender.goodbyes_unanswered;
    link_close();
}

void sender_stop(void)
{
    sender.stop_asked = true;
    if (sender.kinds) return;
    sender.has_stopped = true;
    link_close();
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

static void finish_as_asked(void)
{
    Heapwire__Goodbye goodbye = HEAPWIRE__GOODBYE__INIT;
    Heapwire__ExitStatus status = HEAPWIRE__EXIT_STATUS__INIT;
    if (sender_shared.ending == ENDING_EXIT || sender_shared.ending == ENDING_CRASH) {
        goodbye.cause = sender_shared.ending == ENDING_EXIT ? HEAPWIRE__GOODBYE__CAUSE__CAUSE_EXIT
                                                            : HEAPWIRE__GOODBYE__CAUSE__CAUSE_CRASH;
        status.how_case = HEAPWIRE__EXIT_STATUS__HOW_EXIT_CODE;
        status.exit_code = sender_shared.ending_value;
    } else if (sender_shared.ending == ENDING_SIGNAL) {
        goodbye.cause = HEAPWIRE__GOODBYE__CAUSE__CAUSE_SIGNAL;
        status.how_case = HEAPWIRE__EXIT_STATUS__HOW_SIGNAL;
        status.signal = (uint32_t)sender_shared.ending_value;
    } else {
        goodbye.cause = HEAPWIRE__GOODBYE__CAUSE__CAUSE_EXEC;
    }
    if (sender_shared.ending != ENDING_EXEC && sender_shared.ending_value != SENDER_UNKNOWN_CODE)
        goodbye.status = &status;

    /* From here on, the request is either this one or has been withdrawn. */
    unsigned expected = FINISH_ASKED;
    if (!atomic_compare_exchange_strong(&sender_shared.finish, &expected, FINISH_TAKEN)) return;
    say_goodbye(&goodbye);
    sender.said_goodbye = true;
    await_receipts();
    expected = FINISH_TAKEN;
    if (link_is_open()) atomic_compare_exchange_strong(&sender_shared.finish, &expected, FINISH_DONE);
    platform_wake(&sender_shared.finish);
}

static void release_waiter(bool is_collector_silent)
{
    unsigned taken = SNAPSHOT_TAKEN;
    if (atomic_load(&sender_shared.snapshot) == taken && sender_shared.snapshot_cause == SNAPSHOT_AT_EXIT)
        atomic_store(&sender_shared.is_collector_silent, is_collector_silent);
    if (atomic_compare_exchange_strong(&sender_shared.snapshot, &taken, SNAPSHOT_DONE))
        platform_wake(&sender_shared.snapshot);
}

/* Returns whether one was asked for. */
static bool take_snapshot(void)
{
    struct snapshot_order order = {SNAPSHOT_CAUSE(COMMAND), 0, NULL, release_waiter, obey_commands};
    unsigned asked = SNAPSHOT_ASKED;
    if (atomic_compare_exchange_strong(&sender_shared.snapshot, &asked, SNAPSHOT_TAKEN)) {
        order.cause = sender_shared.snapshot_cause == SNAPSHOT_AT_EXIT ? SNAPSHOT_CAUSE(EXIT) : SNAPSHOT_CAUSE(TITLE);
        order.waiter = sender_shared.snapshot_waiter;
    } else if (sender.snapshot_command) {
        order.command = sender.snapshot_command;
        sender.snapshot_command = 0;
    } else {
        return false;
    }
    if (link_stores_snapshots()) {
        snapshots_take(&order);
        return true;
    }
    if (order.cause == SNAPSHOT_CAUSE(TITLE))
        warning_add_notice(KIND_ALL, "heapwire_snapshot() took none, because the collector is too old to store one");
    release_waiter(false);
    return true;
}

/* One round of a running capture. */
static void serve_capture(void)
{
    uint64_t resume_os_ns = atomic_load(&sender_shared.resume_os_ns);
    if (resume_os_ns && platform_now_ns() >= resume_os_ns) sender_resume(0);

    questions_send();
    unsigned finish = atomic_load(&sender_shared.finish), flushes_asked = atomic_load(&sender_shared.flushes_asked);
    if (finish == FINISH_ASKED) {
        finish_as_asked();
    } else if (finish != FINISH_NONE) {
        platform_wait(&sender_shared.finish, finish, ROUND_NS);
    } else if (sender.said_goodbye) {
        sender.said_goodbye = false;
        capture_take_back_goodbye();
    } else if (sender.stop_asked) {
        stop_on_command();
    } else if (flushes_asked != atomic_load(&sender_shared.flushes_done)) {
        capture_flush();
        atomic_store(&sender_shared.flushes_done, flushes_asked);
        platform_wake(&sender_shared.flushes_done);
    } else if (!take_snapshot() && !capture_pump()) {
        if (atomic_load(&sender_shared.started) && !questions_is_open())
            buffer_sleep(ROUND_NS);
        else
            obey_commands(START_POLL_MS);
    }
}

void sender_serve_once(void)
{
    if (link_is_open() && sender.kinds)
        serve_capture();
    else
        end_capture();
}

/* After its goodbye the process is about to end, and this thread with it. If that happens in the middle of a send,
 * Wine never closes the socket, and the session stays live. */
static bool is_heartbeat_due(void)
{
    if (sender.said_goodbye && platform_now_ns() - sender.receipt_os_ns <= IDLE_HEARTBEAT_NS) return false;
    bool is_live = sender.kinds && !sender.said_goodbye;
    return platform_now_ns() - link_last_send_os_ns() > (is_live ? LIVE_HEARTBEAT_NS : IDLE_HEARTBEAT_NS);
}

static const char *what_follows(void)
{
    return sender.setup.is_attached ? "" : "; the title runs on while the agent retries";
}

/* Returns false if it has to leave, with the connection still open. */
static bool serve_connection(void)
{
    while (link_is_open()) {
        if (sender.setup.between_rounds) sender.setup.between_rounds();
        if (atomic_load(&sender_shared.must_leave)) return false;
        if (sender.kinds)
            serve_capture();
        else
            capture_end(); /* Calls that were under way when it stopped may have come in since. */
        obey_commands(sender.kinds ? 0 : IDLE_POLL_MS);
        if (is_heartbeat_due()) capture_send_heartbeat();
    }
    obey_commands(0);
    bool was_wanted = sender.setup.is_attached ? !sender.has_stopped : sender.kinds != 0;
    if (was_wanted && atomic_load(&sender_shared.finish) != FINISH_DONE)
        WARN("lost the collector at ", sender.setup.settings->collector, what_follows());
    if (sender.stop_asked) sender.kinds = 0;
    sender.goodbyes_unanswered = 0;
    sender_report_started();
    return true;
}

bool sender_connect(void)
{
    const struct settings *settings = sender.setup.settings;
    if (link_is_open() || sender.is_hopeless) return link_is_open();
    if (!sender.can_encode) sender.can_encode = encode_init();
    const char *why;
    enum link_result result = sender.can_encode ? link_open(settings, &why) : LINK_REFUSED;
    sender.is_hopeless = result == LINK_REFUSED;
    if (result == LINK_OPENED) {
        if (sender.kinds) open_capture();
    } else if (result == LINK_UNREACHABLE) {
        WARN("no collector at ", settings->collector, " (", why, ")", what_follows());
    } else if (sender.can_encode) {
        WARN("not recording: the collector at ", settings->collector, " refused the agent: ", why);
    } else {
        WARN("not recording: out of memory");
    }
    if (result != LINK_OPENED) end_capture();
    if (result != LINK_OPENED || !sender.kinds) sender_report_started();
    return result == LINK_OPENED;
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
    do {
        if (sender.setup.between_rounds) sender.setup.between_rounds();
        if (sender.is_hopeless || platform_now_ns() < sender.retry_os_ns) {
            platform_wait(&sender_shared.must_leave, false, RETRY_NS);
            continue;
        }
        if (sender_connect()) {
            if (!serve_connection()) return;
            end_capture();
        }
        sender.retry_os_ns = platform_now_ns() + RETRY_NS;
        sender.is_over = sender.setup.is_attached;
    } while (!sender.is_over && !atomic_load(&sender_shared.must_leave));
}

void sender_ask_to_leave(bool is_asked)
{
    link_hurry(is_asked);
    atomic_store(&sender_shared.must_leave, is_asked);
    if (!is_asked) return;
    platform_wake(&sender_shared.must_leave);
    sender_interrupt();
}

void sender_end_confined(const char *notice)
{
    if (link_is_open() && sender.kinds) {
        if (sender.said_goodbye) capture_take_back_goodbye();
        warning_add_notice(KIND_ALL, notice);
        Heapwire__Goodbye goodbye = HEAPWIRE__GOODBYE__INIT;
        goodbye.cause = HEAPWIRE__GOODBYE__CAUSE__CAUSE_CONFINED;
        say_goodbye(&goodbye);
        await_receipts();
    }
    if (sender.setup.is_attached) WARN(notice);
    link_close();
    end_capture();
}
