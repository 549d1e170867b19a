#include "agent/file/file_link.h"

#include "agent/base/clock.h"
#include "agent/base/warning.h"
#include "agent/file/listing.h"
#include "agent/file/lookup.h"
#include "agent/file/port.h"
#include "agent/file/writer.h"

#define QUIET_FLUSH_NS (250 * NS_PER_MS) /* For what a title sends while it has no events. */
enum { FIRST_UNPACKED_BYTES = 2 << 20, MAX_UNPACKED_BYTES = 256 << 20 };

static const char no_memory[] = "the agent ran out of memory";

/* In the agent's own pages, where a snapshot does not take the addresses of blocks for pointers. */
static struct file_link {
    struct writer writer;
    struct ledger ledger;
    struct listing listing;
    struct lookup lookup;
    struct page_buffer partial;  /* A message that has come in part. */
    struct page_buffer unpacked; /* The last message. */
    struct page_buffer answers;
    size_t given_answer_bytes;
    uint32_t snapshot_id; /* Whose list is being given, or 0. */
    uint64_t flushed_os_ns;
    bool has_hello, has_begun;
} * state;
static bool has_failed;

bool file_link_open(const struct settings *settings)
{
    if (has_failed) return false;
    state = platform_map(sizeof *state);
    /* Taken now, since a title that runs out of memory is worth recording. */
    bool has_memory = state && page_buffer_reserve(&state->unpacked, FIRST_UNPACKED_BYTES) &&
                      page_buffer_reserve(&state->partial, RECORDING_FULL_CHUNK_BYTES) &&
                      page_buffer_reserve(&state->answers, 1);
    if (!has_memory) WARN("not recording: out of memory");
    if (has_memory && writer_open(&state->writer, settings)) return true;
    file_link_close();
    has_failed = true;
    return false;
}

bool file_link_is_open(void)
{
    return state != NULL;
}

void file_link_close(void)
{
    if (!state) return;
    has_failed = state->writer.failure != NULL;
    writer_close(&state->writer);
    ledger_abandon(&state->ledger);
    listing_end(&state->listing);
    page_buffer_release(&state->partial);
    page_buffer_release(&state->unpacked);
    page_buffer_release(&state->answers);
    platform_unmap(state, sizeof *state);
    state = NULL;
}

void file_link_init(void)
{
    has_failed = false;
    state = NULL;
}

static void *take_unpacked(void *buffer, size_t size_bytes)
{
    struct page_buffer *r = buffer;
    size_t taken_bytes = (size_bytes + 15) & ~(size_t)15;
    if (taken_bytes + VARINT_MAX_BYTES > r->capacity - r->used_bytes) return NULL;
    r->used_bytes += taken_bytes;
    return r->bytes + r->used_bytes - taken_bytes;
}

static void keep_unpacked(void *buffer, void *part)
{
    (void)buffer, (void)part;
}

/* The message lasts until the next call. It is the agent's own, so only a want of room makes this fail. */
static void *unpack(const ProtobufCMessageDescriptor *type, const uint8_t *framed)
{
    struct page_buffer *buffer = &state->unpacked;
    ProtobufCAllocator allocator = {take_unpacked, keep_unpacked, buffer};
    do {
        void *message =
            protobuf_c_message_unpack(type, &allocator, wire_get_length(framed), framed + WIRE_HEADER_BYTES);
        buffer->used_bytes = 0;
        if (message) return message;
    } while (buffer->capacity < MAX_UNPACKED_BYTES && page_buffer_reserve(buffer, 2 * buffer->capacity));
    writer_fail(&state->writer, no_memory);
    return NULL;
}

static void post(const ProtobufCMessage *message)
{
    struct page_buffer *answers = &state->answers;
    size_t size_bytes = protobuf_c_message_get_packed_size(message);
    if (!page_buffer_reserve(answers, WIRE_HEADER_BYTES + size_bytes)) writer_fail(&state->writer, no_memory);
    if (state->writer.failure) return;
    wire_put_length(answers->bytes + answers->used_bytes, (uint32_t)size_bytes);
    protobuf_c_message_pack(message, answers->bytes + answers->used_bytes + WIRE_HEADER_BYTES);
    answers->used_bytes += WIRE_HEADER_BYTES + size_bytes;
}

#define ANSWER(CASE, field, value)                                                                                     \
    post(&(Heapwire__AgentCommand){.base = PROTOBUF_C_MESSAGE_INIT(&heapwire__agent_command__descriptor),              \
                                   .command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_##CASE,                            \
                                   .field = (value)}                                                                   \
              .base)

static void take_hello(const Heapwire__Hello *hello)
{
    writer_add(&state->writer, &hello->base);
    ledger_begin(&state->ledger, hello->process);
    Heapwire__Welcome welcome = HEAPWIRE__WELCOME__INIT;
    welcome.version = WIRE_VERSION;
    welcome.finds_functions = welcome.stores_snapshots = welcome.weighs_samples = welcome.keeps_windows = true;
    post(&welcome.base);
    state->has_hello = true;
}

static void flush(enum recording_state file_state)
{
    writer_flush(&state->writer, file_state);
    state->flushed_os_ns = platform_now_ns();
}

static void end_listing(void)
{
    listing_end(&state->listing);
    state->snapshot_id = 0;
}

/* An answer comes only once the file has what it confirms. */
static void follow_up(const Heapwire__AgentMessage *message)
{
    switch (message->message_case) {
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_BEGIN:
        state->has_begun = true;
        flush(RECORDING_OPEN);
        ANSWER(SESSION_ID, session_id, 1); /* It gets a true one when it is imported. */
        break;
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_GOODBYE:
        flush(message->goodbye->cause == HEAPWIRE__GOODBYE__CAUSE__CAUSE_EXEC ? RECORDING_IN_EXEC : RECORDING_ENDED);
        ANSWER(GOODBYE_RECEIVED, goodbye_received, true);
        break;
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_HEARTBEAT:
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_SAMPLE:
        if (platform_now_ns() - state->flushed_os_ns >= QUIET_FLUSH_NS) flush(RECORDING_OPEN);
        break;
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_DEFINITIONS: /* They go with the events that follow. */
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_PART: break;
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_BEGIN: state->snapshot_id = message->snapshot_begin->id; break;
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_END:
        end_listing();
        flush(RECORDING_OPEN);
        break;
    default: flush(RECORDING_OPEN); break;
    }
}

/* A goodbye has to stay the last message, and the end of the process could cut another write short. */
static bool takes_heartbeats(void)
{
    return state->has_begun && state->writer.header.state == RECORDING_OPEN;
}

static void take_message(const uint8_t *framed)
{
    void *unpacked =
        unpack(state->has_hello ? &heapwire__agent_message__descriptor : &heapwire__hello__descriptor, framed);
    if (!unpacked) return;
    const Heapwire__AgentMessage *message = unpacked;
    if (!state->has_hello) {
        take_hello(unpacked);
    } else if (message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_FIND_FUNCTIONS) {
        lookup_answer(message->find_functions, &state->lookup);
        ANSWER(FOUND_FUNCTIONS, found_functions, &state->lookup.answer);
    } else if (message->message_case != HEAPWIRE__AGENT_MESSAGE__MESSAGE_HEARTBEAT || takes_heartbeats()) {
        writer_add_packed(&state->writer, framed, WIRE_HEADER_BYTES + wire_get_length(framed));
        follow_up(message);
        ledger_note(&state->ledger, message);
    }
}

/* How many bytes it takes to make the length whole, or else the message. */
static size_t missing_bytes(const uint8_t *framed, size_t size_bytes)
{
    size_t whole_bytes = WIRE_HEADER_BYTES + (size_bytes < WIRE_HEADER_BYTES ? 0 : (size_t)wire_get_length(framed));
    return size_bytes < whole_bytes ? whole_bytes - size_bytes : 0;
}

ptrdiff_t file_link_send(const void *bytes, size_t size_bytes)
{
    struct page_buffer *partial = &state->partial;
    if (state->writer.failure) return -1;
    if (!partial->used_bytes && !missing_bytes(bytes, size_bytes)) {
        size_bytes = WIRE_HEADER_BYTES + (size_t)wire_get_length(bytes);
        take_message(bytes);
    } else {
        size_t wanted_bytes = missing_bytes(partial->bytes, partial->used_bytes);
        if (size_bytes > wanted_bytes) size_bytes = wanted_bytes;
        if (!page_buffer_append(partial, bytes, size_bytes)) writer_fail(&state->writer, no_memory);
        if (!missing_bytes(partial->bytes, partial->used_bytes)) {
            take_message(partial->bytes);
            partial->used_bytes = 0;
        }
    }
    return state->writer.failure ? -1 : (ptrdiff_t)size_bytes;
}

/* The list goes into the file too, since the verdicts mean nothing without it. */
static void list_more_blocks(void)
{
    Heapwire__SnapshotBlocks blocks = HEAPWIRE__SNAPSHOT_BLOCKS__INIT;
    blocks.id = state->snapshot_id;
    listing_next(&state->listing, &state->ledger, &blocks);
    Heapwire__AgentMessage copy = HEAPWIRE__AGENT_MESSAGE__INIT;
    copy.message_case = HEAPWIRE__AGENT_MESSAGE__MESSAGE_OWN_BLOCKS;
    copy.own_blocks = &blocks;
    writer_add(&state->writer, &copy.base);
    ANSWER(SNAPSHOT_BLOCKS, snapshot_blocks, &blocks);
    if (blocks.last) end_listing();
}

ptrdiff_t file_link_receive(void *bytes, size_t size_bytes, unsigned timeout_ms)
{
    struct page_buffer *answers = &state->answers;
    if (!answers->used_bytes && state->snapshot_id) list_more_blocks();
    if (state->writer.failure) return -1;
    platform_file_idle(answers->used_bytes ? 0 : timeout_ms);
    size_t waiting_bytes = answers->used_bytes - state->given_answer_bytes;
    if (size_bytes > waiting_bytes) size_bytes = waiting_bytes;
    memcpy(bytes, answers->bytes + state->given_answer_bytes, size_bytes);
    state->given_answer_bytes += size_bytes;
    if (size_bytes == waiting_bytes) answers->used_bytes = state->given_answer_bytes = 0;
    return (ptrdiff_t)size_bytes;
}
