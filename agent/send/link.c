#include "agent/send/link.h"

#include <string.h>

#include "agent/base/clock.h"
#include "agent/send/channel.h"

enum { CONNECT_MS = 2000, WELCOME_MS = 10000, HURRY_MS = 2000, POLL_MS = 100 };
enum { INBOX_BYTES = 32 << 10, MIN_OUTBOX_BYTES = 1 << 20 };

static struct {
    bool open, finds_functions, stores_snapshots;
    void (*on_stall)(void);
    uint64_t last_send_os_ns;
    size_t bytes_in_flight;
    atomic_uint progress;
    _Atomic uint64_t hurried_os_ns; /* When the hurry began or progress was last seen in it. 0 if there is none. */
    unsigned hurried_progress;

    uint8_t *outbox;
    size_t outbox_capacity;

    size_t inbox_bytes, arena_bytes;
    uint8_t inbox[INBOX_BYTES];
    unsigned arena_in_use; /* It holds the last message received. The other holds the one that was kept. */
    _Alignas(16) uint8_t arenas[2][8 * INBOX_BYTES];
} state;

ProtobufCBinaryData link_text(const char *text)
{
    return (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
}

bool link_is_open(void)
{
    return state.open;
}

void link_close(void)
{
    if (state.open) platform_disconnect();
    state.open = false;
}

void link_forget(void)
{
    state.open = false;
    state.inbox_bytes = state.outbox_capacity = 0;
    link_hurry(false);
    link_on_stall(NULL);
}

uint64_t link_last_send_os_ns(void)
{
    return state.last_send_os_ns;
}

unsigned link_progress(void)
{
    return atomic_load(&state.progress);
}

void link_hurry(bool is_on)
{
    atomic_store(&state.hurried_os_ns, is_on ? platform_now_ns() : 0);
}

static void close_if_stuck_in_hurry(void)
{
    uint64_t since_ns = atomic_load(&state.hurried_os_ns), now_ns = platform_now_ns();
    if (!since_ns) return;
    if (state.hurried_progress != link_progress())
        atomic_compare_exchange_strong(&state.hurried_os_ns, &since_ns, now_ns);
    else if (now_ns > since_ns + HURRY_MS * NS_PER_MS)
        link_close();
    state.hurried_progress = link_progress();
}

/* On a slow link, the OS can take longer to empty its buffer than anyone waits for a sign of life. */
static void notice_slow_progress(void)
{
    size_t bytes_in_flight = platform_bytes_in_flight();
    if (bytes_in_flight < state.bytes_in_flight) atomic_fetch_add(&state.progress, 1);
    state.bytes_in_flight = bytes_in_flight;
    close_if_stuck_in_hurry();
}

static void fill_inbox(unsigned timeout_ms)
{
    ptrdiff_t count = channel_receive(state.inbox + state.inbox_bytes, INBOX_BYTES - state.inbox_bytes, timeout_ms);
    if (count < 0) link_close();
    if (count > 0) state.inbox_bytes += (size_t)count;
    if (count == 0 && timeout_ms) notice_slow_progress();
}

static bool grow_outbox(size_t size_bytes)
{
    if (size_bytes <= state.outbox_capacity) return true;
    if (state.outbox_capacity) platform_unmap(state.outbox, state.outbox_capacity);
    size_t capacity = (size_bytes / MIN_OUTBOX_BYTES + 1) * MIN_OUTBOX_BYTES;
    state.outbox = platform_map(capacity);
    state.outbox_capacity = state.outbox ? capacity : 0;
    return state.outbox != NULL;
}

static void pack(const ProtobufCMessage *message)
{
    size_t size_bytes = protobuf_c_message_get_packed_size(message), total_bytes = WIRE_HEADER_BYTES + size_bytes;
    if (!grow_outbox(total_bytes)) link_close();
    if (!state.open) return;
    wire_put_length(state.outbox, (uint32_t)size_bytes);
    protobuf_c_message_pack(message, state.outbox + WIRE_HEADER_BYTES);
}

void link_pack(const Heapwire__AgentMessage *message)
{
    pack(&message->base);
}

void link_send_packed(void)
{
    if (!state.open) return;
    size_t total_bytes = WIRE_HEADER_BYTES + wire_get_length(state.outbox);
    for (size_t done = 0; state.open && done < total_bytes;) {
        ptrdiff_t count = channel_send(state.outbox + done, total_bytes - done, POLL_MS);
        if (count < 0) {
            if (state.inbox_bytes < INBOX_BYTES) fill_inbox(0); /* The collector may have said why. */
            link_close();
            return;
        }
        if (count == 0) notice_slow_progress();
        if (count == 0 && state.on_stall) state.on_stall();
        if (count > 0) atomic_fetch_add(&state.progress, 1);
        done += (size_t)count;
    }
    state.last_send_os_ns = platform_now_ns();
}

void link_send(const Heapwire__AgentMessage *message)
{
    pack(&message->base);
    link_send_packed();
}

static void *arena_take(void *unused, size_t size_bytes)
{
    (void)unused;
    if (size_bytes > sizeof *state.arenas - state.arena_bytes) return NULL;
    void *block = state.arenas[state.arena_in_use] + state.arena_bytes;
    state.arena_bytes += (size_bytes + 15) & ~(size_t)15;
    return block;
}

static void arena_ignore(void *unused, void *block)
{
    (void)unused;
    (void)block;
}

static bool has_whole_message(void)
{
    return state.inbox_bytes >= WIRE_HEADER_BYTES &&
           wire_get_length(state.inbox) <= state.inbox_bytes - WIRE_HEADER_BYTES;
}

static const void *receive_message(const ProtobufCMessageDescriptor *type, unsigned timeout_ms)
{
    if (state.open && !has_whole_message()) fill_inbox(timeout_ms);
    if (!has_whole_message()) {
        if (state.inbox_bytes >= WIRE_HEADER_BYTES && wire_get_length(state.inbox) > INBOX_BYTES - WIRE_HEADER_BYTES)
            link_close();
        return NULL;
    }
    size_t size_bytes = wire_get_length(state.inbox);
    ProtobufCAllocator allocator = {arena_take, arena_ignore, NULL};
    state.arena_bytes = 0;
    const void *message = protobuf_c_message_unpack(type, &allocator, size_bytes, state.inbox + WIRE_HEADER_BYTES);
    state.inbox_bytes -= WIRE_HEADER_BYTES + size_bytes;
    memmove(state.inbox, state.inbox + WIRE_HEADER_BYTES + size_bytes, state.inbox_bytes);
    if (!message) {
        state.inbox_bytes = 0;
        link_close();
    }
    return message;
}

const Heapwire__AgentCommand *link_receive(unsigned timeout_ms)
{
    return receive_message(&heapwire__agent_command__descriptor, timeout_ms);
}

void link_keep_received(void)
{
    state.arena_in_use = !state.arena_in_use;
}

bool link_finds_functions(void)
{
    return state.open && state.finds_functions;
}

bool link_stores_snapshots(void)
{
    return state.open && state.stores_snapshots;
}

void link_on_stall(void (*notice)(void))
{
    state.on_stall = notice;
}

static void send_hello(const struct settings *settings)
{
    const struct platform_process *own = platform_process();
    ProtobufCBinaryData arguments[PLATFORM_MAX_ARGUMENTS];
    for (size_t i = 0; i < own->argument_count; i++) arguments[i] = link_text(own->arguments[i]);

    Heapwire__Process process = HEAPWIRE__PROCESS__INIT;
    process.path = link_text(own->path);
    process.has_other_malloc = own->has_other_malloc;
    if (own->started_as) process.started_as = link_text(own->started_as);
    process.arguments = arguments;
    process.n_arguments = own->argument_count;
    process.process_id = own->id;
    process.host = link_text(own->host);
    process.os = (char *)own->os;
    process.architecture = (char *)own->architecture;
    process.page_bytes = own->page_bytes;
    process.run_id = (char *)settings->run_id;

    Heapwire__Hello hello = HEAPWIRE__HELLO__INIT;
    hello.version = WIRE_VERSION;
    hello.role = HEAPWIRE__ROLE__ROLE_AGENT;
    hello.token = (char *)channel_hello_token();
    hello.process = &process;
    pack(&hello.base);
    link_send_packed();
}

enum link_result link_open(const struct settings *settings, const char **why)
{
    *why = platform_connect(settings, CONNECT_MS);
    if (*why) return LINK_UNREACHABLE;
    state.open = true;
    state.inbox_bytes = 0;
    uint64_t deadline_ns = platform_now_ns() + WELCOME_MS * NS_PER_MS;
    enum channel_state channel;
    channel_begin(settings);
    do {
        channel = channel_negotiate(POLL_MS, why);
    } while (channel == CHANNEL_PENDING && platform_now_ns() < deadline_ns);
    if (channel != CHANNEL_OPEN) {
        link_close();
        if (channel == CHANNEL_PENDING) *why = "it did not answer as a collector does";
        return channel == CHANNEL_REFUSED ? LINK_REFUSED : LINK_UNREACHABLE;
    }
    send_hello(settings);

    const Heapwire__Welcome *welcome;
    do {
        welcome = receive_message(&heapwire__welcome__descriptor, POLL_MS);
    } while (!welcome && state.open && platform_now_ns() < deadline_ns);
    state.finds_functions = welcome && welcome->finds_functions;
    state.stores_snapshots = welcome && welcome->stores_snapshots;
    if (welcome && !welcome->error && settings->sample_bytes && !welcome->weighs_samples) {
        link_close();
        *why = "it is too old for --sample, and would take the sample for the whole heap";
        return LINK_REFUSED;
    }
    if (welcome && !welcome->error) return LINK_OPENED;

    link_close();
    state.inbox_bytes = 0;
    *why = welcome ? welcome->error->message : "it did not answer as a collector does";
    if (!welcome) return LINK_UNREACHABLE;
    /* A collector that is busy now may have room later. A wrong token or version stays wrong. */
    Heapwire__ErrorCode code = welcome->error->code;
    bool lasting = code == HEAPWIRE__ERROR_CODE__ERROR_UNAUTHORIZED || code == HEAPWIRE__ERROR_CODE__ERROR_UNSUPPORTED;
    return lasting ? LINK_REFUSED : LINK_UNREACHABLE;
}
