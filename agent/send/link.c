#include "agent/send/link.h"

#include <string.h>

#include "agent/base/clock.h"
#include "agent/file/file_link.h"
#include "agent/send/backlog.h"
#include "agent/send/byte_queue.h"
#include "agent/send/inbox.h"
#include "agent/send/opening.h"
#include "agent/send/outbox.h"
#include "agent/send/room.h"

/* A collector that keeps a capture speaks every 100 ms, however busy it is. TCP would not tell of a dead link for
 * minutes, and through a tunnel never. */
#define DOUBT_NS (250 * NS_PER_MS)
#define DOWN_NS (600 * NS_PER_MS)
#define DEAD_NS (5 * NS_PER_S)
#define IMPATIENT_DEAD_NS (2 * NS_PER_S)
#define FIRST_WELCOME_NS (10 * NS_PER_S)
#define MAX_STEP_NS (100 * NS_PER_MS)
enum { POLL_MS = 20 };

static struct link {
    const struct settings *settings;
    uint64_t backlog_bytes;
    enum { CLOSED, OPENING, RESUMING, OPEN } stage;
    bool finds_functions, stores_snapshots, resumes_captures, is_impatient;
    void (*on_stall)(void);
    uint64_t last_send_os_ns, listened_os_ns, silence_ns;
    size_t bytes_in_flight;

    bool is_expecting, is_overflowing;
    bool hears_commits; /* Those before the answer to the CaptureBegin may be of the capture before. */
    Heapwire__CaptureBegin *begin;
    uint64_t key[2], session_id, committed_count;

    atomic_bool keeps_capture, is_down, has_unsent, is_hurried;
    atomic_uint progress;
    _Atomic uint64_t heard_os_ns, undelivered_events;
} state;

ProtobufCBinaryData link_text(const char *text)
{
    return (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
}

void link_init(const struct settings *settings, uint64_t backlog_bytes)
{
    state = (struct link){.settings = settings, .backlog_bytes = backlog_bytes};
    file_link_init();
    inbox_clear();
    backlog_clear();
    room_init(backlog_bytes, settings->drop_when_full);
}

void link_forget(void)
{
    state = (struct link){0};
    byte_queue_forget();
    outbox_forget();
    backlog_forget();
}

/* For the other threads. */
static void publish(void)
{
    const struct backlog_tallies *tallies = backlog_tallies();
    bool has_unsent = !outbox_is_empty() || (!state.is_expecting && backlog_unsent_bytes());
    state.has_unsent = state.stage == OPEN && has_unsent;
    state.is_down = state.keeps_capture && (state.stage != OPEN || state.silence_ns > DOWN_NS);
    state.undelivered_events = tallies->added.event_count - tallies->released.event_count;
}

bool link_is_opening(void)
{
    return state.stage == OPENING || state.stage == RESUMING;
}

bool link_is_open(void)
{
    return state.stage == OPEN;
}

bool link_is_down(void)
{
    return state.is_down;
}

void link_close(void)
{
    if (state.stage != CLOSED) opening_disconnect();
    state.stage = CLOSED;
    publish();
}

void link_be_impatient(bool is_on)
{
    state.is_impatient = is_on;
}

static uint64_t dead_after_ns(void)
{
    return state.is_impatient ? IMPATIENT_DEAD_NS : DEAD_NS;
}

bool link_finds_functions(void)
{
    return link_takes_messages() && state.finds_functions;
}

bool link_stores_snapshots(void)
{
    return link_takes_messages() && state.stores_snapshots;
}

/* On a slow link, the OS can take longer to empty its buffer than anyone waits for a sign of life. */
static void notice_slow_progress(void)
{
    size_t bytes_in_flight = platform_bytes_in_flight();
    if (bytes_in_flight < state.bytes_in_flight) state.progress++;
    state.bytes_in_flight = bytes_in_flight;
}

static void send_what_fits(unsigned timeout_ms)
{
    if (state.stage < RESUMING) return;
    ptrdiff_t count = outbox_send(state.stage == OPEN && !state.is_expecting, timeout_ms);
    if (count < 0) {
        inbox_fill(0); /* The collector may have said why. */
        link_close();
    } else if (count > 0 && state.stage == OPEN) {
        state.progress++;
        state.last_send_os_ns = platform_now_ns();
        room_note_sent((size_t)count);
        backlog_release(state.keeps_capture ? state.committed_count : UINT64_MAX);
    }
}

static void take_commits(void)
{
    uint64_t count;
    if (!inbox_take_commits(&state.hears_commits, &count) || !state.keeps_capture) return;
    state.heard_os_ns = platform_now_ns();
    if (count <= state.committed_count || count > link_message_count()) return;
    state.committed_count = count;
    state.progress++;
    backlog_release(count);
}

/* Silence is counted in steps, so that time for which the sender was busy, or stood in a debugger, is not held against
 * the link. */
static void hear(unsigned timeout_ms)
{
    if (state.stage < RESUMING) return;
    ptrdiff_t count = inbox_fill(timeout_ms);
    uint64_t now_ns = platform_now_ns(), step_ns = now_ns - state.listened_os_ns;
    state.listened_os_ns = now_ns;
    state.silence_ns += step_ns < MAX_STEP_NS ? step_ns : MAX_STEP_NS;
    if (count > 0 || !state.keeps_capture) state.silence_ns = 0;
    if (count < 0 || state.silence_ns > dead_after_ns()) link_close();
}

/* Waits for room to send if there is something to send, and otherwise for a word. */
static void exchange(unsigned timeout_ms)
{
    unsigned progress = state.progress;
    bool has_unsent = state.has_unsent;
    if (has_unsent) send_what_fits(timeout_ms);
    hear(has_unsent ? 0 : timeout_ms);
    take_commits();
    if (timeout_ms && state.stage == OPEN && progress == state.progress) notice_slow_progress();
    publish();
}

const Heapwire__AgentCommand *link_receive(unsigned timeout_ms)
{
    if (link_is_opening()) return NULL; /* What comes now is an answer that link_go_on_opening() waits for. */
    exchange(inbox_has_message() ? 0 : timeout_ms);
    const void *message;
    if (!inbox_take(&heapwire__agent_command__descriptor, &message)) link_close();
    const Heapwire__AgentCommand *command = message;
    if (command && command->command_case == HEAPWIRE__AGENT_COMMAND__COMMAND_SESSION_ID)
        state.session_id = command->session_id;
    return command;
}

void link_keep_received(void)
{
    inbox_keep_taken();
}

void link_send_ahead(const Heapwire__AgentMessage *message)
{
    if (state.stage >= RESUMING && !outbox_add(&message->base)) link_close();
    send_what_fits(0);
    publish();
}

static bool must_wait(void)
{
    if (state.stage != OPEN || state.is_expecting || state.is_hurried || state.is_down) return false;
    return room_is_full() || (room_is_ahead_of_link() && state.silence_ns < DOUBT_NS);
}

void link_send(const Heapwire__AgentMessage *message)
{
    if (!link_takes_messages()) return;
    if (!backlog_add(message, room_wants_compression(state.is_down))) {
        link_close();
        link_end_capture();
    }
    if (state.is_down || state.silence_ns >= DOUBT_NS) room_note_outage();
    send_what_fits(0);
    for (publish(); must_wait();) {
        exchange(POLL_MS);
        if (state.on_stall) state.on_stall();
    }
}

enum link_room link_room(void)
{
    /* A backlog that is larger than the buffer is so only to span the time until a commit. */
    if (state.is_expecting)
        return room_is_full() || state.backlog_bytes > state.settings->buffer_bytes ? LINK_HAS_NO_ROOM : LINK_HAS_ROOM;
    state.is_overflowing =
        state.is_down ? state.is_overflowing || room_is_full() : state.is_overflowing && !room_has_recovered();
    return !state.is_overflowing ? LINK_HAS_ROOM : room_is_used_up() ? LINK_HAS_NO_ROOM : LINK_HAS_RESERVE;
}

void link_end_capture(void)
{
    while (state.stage == OPEN && backlog_is_inside_message()) exchange(POLL_MS);
    state.keeps_capture = false;
    state.is_expecting = state.is_overflowing = state.hears_commits = false;
    state.session_id = state.committed_count = state.silence_ns = 0;
    backlog_clear();
    room_init(state.backlog_bytes, state.settings->drop_when_full);
    publish();
}

void link_expect_capture(void)
{
    link_end_capture();
    state.is_expecting = true;
}

/* It has to be unique, and need not be secret. Two captures would have to begin in one process id at one count of both
 * clocks, on machines of one name. */
static void make_key(void)
{
    const struct platform_process *own = platform_process();
    uint64_t hash = own->id ^ (uintptr_t)&state;
    for (const char *c = own->host; *c; c++) hash = (hash ^ (uint8_t)*c) * UINT64_C(0x100000001b3);
    state.key[0] = hash ^ clock_ticks();
    state.key[1] = platform_now_ns() ^ own->id << 42;
}

void link_announce_capture(Heapwire__CaptureBegin *begin)
{
    make_key();
    state.begin = begin;
    state.is_expecting = false;
    state.keeps_capture = state.resumes_captures;
    if (state.keeps_capture) {
        begin->key = (ProtobufCBinaryData){sizeof state.key, (uint8_t *)state.key};
        begin->backlog_bytes = state.backlog_bytes;
    }
    link_send_ahead(LINK_MESSAGE(BEGIN, begin, begin));
}

bool link_keeps_capture(void)
{
    return state.keeps_capture;
}

bool link_takes_messages(void)
{
    return state.stage == OPEN || state.keeps_capture || state.is_expecting;
}

void link_begin_opening(bool looks_up_name)
{
    state.stage = OPENING;
    opening_begin(state.settings, looks_up_name);
}

/* The CaptureBegin can be sent again for as long as all that follows it can. */
static uint64_t dropped_count(void)
{
    uint64_t count = backlog_tallies()->released.message_count;
    return count > 1 ? count : 0;
}

static void ask_to_resume(void)
{
    Heapwire__ResumeCapture resume = HEAPWIRE__RESUME_CAPTURE__INIT;
    resume.key = state.begin->key;
    resume.session_id = state.session_id;
    resume.dropped_count = dropped_count();
    state.stage = RESUMING;
    state.hears_commits = false;
    link_send_ahead(LINK_MESSAGE(RESUME, resume, &resume));
}

static enum link_result await_welcome(unsigned timeout_ms, const char **why)
{
    const Heapwire__Welcome *welcome;
    uint64_t patience_ns = state.keeps_capture ? dead_after_ns() : FIRST_WELCOME_NS;
    enum opening_result result = opening_go_on(timeout_ms, patience_ns, &welcome, why);
    if (result == OPENING_PENDING) return LINK_PENDING;
    state.stage = result == OPENING_DONE ? OPEN : CLOSED;
    if (result != OPENING_DONE)
        return result == OPENING_REFUSED ? LINK_REFUSED : result == OPENING_BROKEN ? LINK_BROKEN : LINK_UNREACHABLE;
    state.finds_functions = welcome->finds_functions;
    state.stores_snapshots = welcome->stores_snapshots;
    state.resumes_captures = welcome->resumes_captures;
    state.silence_ns = 0;
    state.last_send_os_ns = state.listened_os_ns = platform_now_ns();
    if (!state.keeps_capture) return LINK_OPENED;
    *why = "it is too old to resume one";
    if (!state.resumes_captures) return LINK_NOT_RESUMED;
    ask_to_resume();
    return LINK_PENDING;
}

static enum link_result go_on_after(const Heapwire__CaptureResumed *resumed, const char **why)
{
    *why = resumed->refusal[0] ? resumed->refusal : "it asked for messages that the agent does not have";
    bool can_go_on = !resumed->refusal[0] && resumed->message_count >= dropped_count() &&
                     backlog_seek(resumed->message_count ? resumed->message_count : 1);
    state.stage = OPEN;
    if (!can_go_on) return LINK_NOT_RESUMED;
    if (state.committed_count > resumed->message_count) state.committed_count = resumed->message_count;
    state.session_id = resumed->session_id;
    state.hears_commits = resumed->message_count != 0;
    state.heard_os_ns = platform_now_ns();
    room_note_outage();
    if (!resumed->message_count) link_send_ahead(LINK_MESSAGE(BEGIN, begin, state.begin));
    return LINK_RESUMED;
}

/* Commands that come ahead of the answer are left for later. So are commits that come with it, which then count. */
static enum link_result await_resumption(unsigned timeout_ms, const char **why)
{
    send_what_fits(0);
    hear(timeout_ms);
    *why = "the connection broke";
    const Heapwire__CaptureResumed *resumed;
    if (state.stage == CLOSED || !inbox_take_resumed(&resumed)) {
        link_close();
        inbox_clear();
        return LINK_BROKEN;
    }
    if (resumed) return go_on_after(resumed, why);
    uint64_t ignored;
    if (inbox_take_commits(&(bool){false}, &ignored)) state.heard_os_ns = platform_now_ns();
    return LINK_PENDING;
}

enum link_result link_go_on_opening(unsigned timeout_ms, const char **why)
{
    enum link_result result = state.stage == OPENING ? await_welcome(timeout_ms, why) : LINK_PENDING;
    if (result == LINK_PENDING && state.stage != OPENING) result = await_resumption(timeout_ms, why);
    publish();
    if (result == LINK_NOT_RESUMED) backlog_clear(); /* None of it is for this connection. */
    return result;
}

uint64_t link_session_id(void)
{
    return state.session_id;
}

uint64_t link_message_count(void)
{
    return backlog_tallies()->added.message_count;
}

bool link_has_delivered(uint64_t message_count)
{
    return (state.keeps_capture ? state.committed_count : backlog_tallies()->sent.message_count) >= message_count;
}

bool link_is_catching_up(void)
{
    return room_has_lead();
}

bool link_has_unsent(void)
{
    return state.has_unsent;
}

uint64_t link_last_send_os_ns(void)
{
    return state.last_send_os_ns;
}

unsigned link_progress(void)
{
    return state.progress;
}

uint64_t link_heard_os_ns(void)
{
    return state.heard_os_ns;
}

uint64_t link_undelivered_events(void)
{
    return state.undelivered_events;
}

void link_hurry(bool is_on)
{
    state.is_hurried = is_on;
}

void link_on_stall(void (*notice)(void))
{
    state.on_stall = notice;
}
