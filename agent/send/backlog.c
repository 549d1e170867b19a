#include "agent/send/backlog.h"

#include <string.h>

#include "agent/send/batches.h"
#include "agent/send/byte_queue.h"
#include "proto/wire/wire.h"

/* zstd codes this much with one table, so a larger batch is hardly any smaller. */
enum { BATCH_BYTES = 128 << 10 };

/* The queue holds entries: this header, and then one message or one compressed batch of them. */
struct entry {
    uint32_t wire_bytes, compressed_bytes; /* The second is 0 for a message. */
    uint32_t message_count, event_count;
};

static struct backlog {
    struct byte_queue queue;
    struct backlog_tallies tallies;
    size_t batch_count;    /* In the queue. */
    struct entry gathered; /* The batch that is yet to be compressed, which comes after all of the queue. */

    size_t sent_bytes;       /* Of the queue: its entries that have been sent whole. */
    struct queue_place next; /* Where the one after those starts, unless they are none. */

    /* The entry that is being sent. */
    struct entry open;
    size_t rest_bytes;
    const uint8_t *expanded;
    struct queue_place place;
} backlog;

static size_t stored_bytes(const struct entry *entry)
{
    return sizeof *entry + (entry->compressed_bytes ? entry->compressed_bytes : entry->wire_bytes);
}

static void count_in(struct backlog_tally *tally, const struct entry *entry)
{
    tally->message_count += entry->message_count;
    tally->event_count += entry->event_count;
    tally->wire_bytes += entry->wire_bytes;
}

const struct backlog_tallies *backlog_tallies(void)
{
    return &backlog.tallies;
}

uint64_t backlog_unsent_bytes(void)
{
    return backlog.tallies.added.wire_bytes - backlog.tallies.sent.wire_bytes;
}

size_t backlog_memory_bytes(void)
{
    return backlog.queue.size_bytes + backlog.gathered.wire_bytes;
}

void backlog_clear(void)
{
    byte_queue_drop(&backlog.queue, backlog.queue.size_bytes);
    struct backlog_tally begun = {.message_count = 1};
    backlog = (struct backlog){.queue = backlog.queue, .tallies = {begun, begun, begun}};
}

void backlog_forget(void)
{
    backlog.queue = (struct byte_queue){0};
    backlog_clear();
}

static bool begin_entry(const struct entry *entry)
{
    if (!byte_queue_reserve(&backlog.queue, stored_bytes(entry))) return false;
    byte_queue_put(&backlog.queue, entry, sizeof *entry);
    return true;
}

static bool store_gathered(void)
{
    if (!backlog.gathered.wire_bytes) return true;
    ProtobufCBinaryData compressed = batches_compress(backlog.gathered.wire_bytes);
    backlog.gathered.compressed_bytes = (uint32_t)compressed.len;
    if (!compressed.len || !begin_entry(&backlog.gathered)) return false;
    byte_queue_put(&backlog.queue, compressed.data, compressed.len);
    backlog.gathered = (struct entry){0};
    backlog.batch_count++;
    return true;
}

static struct entry describe(const Heapwire__AgentMessage *message)
{
    struct entry entry = {
        .wire_bytes = WIRE_HEADER_BYTES + (uint32_t)protobuf_c_message_get_packed_size(&message->base),
        .message_count = message->message_case != HEAPWIRE__AGENT_MESSAGE__MESSAGE_HEARTBEAT,
    };
    if (message->message_case != HEAPWIRE__AGENT_MESSAGE__MESSAGE_EVENTS) return entry;
    for (size_t i = 0; i < message->events->n_runs; i++)
        entry.event_count += (uint32_t)message->events->runs[i]->kinds.len;
    return entry;
}

bool backlog_add(const Heapwire__AgentMessage *message, bool should_compress)
{
    struct entry entry = describe(message), *gathered = &backlog.gathered;
    count_in(&backlog.tallies.added, &entry);
    uint8_t *room = should_compress && entry.wire_bytes <= BATCH_MAX_BYTES - BATCH_BYTES ? batches_room() : NULL;
    if (room) {
        wire_put_length(room + gathered->wire_bytes, entry.wire_bytes - WIRE_HEADER_BYTES);
        protobuf_c_message_pack(&message->base, room + gathered->wire_bytes + WIRE_HEADER_BYTES);
        gathered->wire_bytes += entry.wire_bytes;
        gathered->message_count += entry.message_count;
        gathered->event_count += entry.event_count;
        return gathered->wire_bytes < BATCH_BYTES || store_gathered();
    }
    if (!store_gathered() || !begin_entry(&entry)) return false;
    uint8_t header[WIRE_HEADER_BYTES];
    wire_put_length(header, entry.wire_bytes - WIRE_HEADER_BYTES);
    byte_queue_put(&backlog.queue, header, sizeof header);
    byte_queue_put_message(&backlog.queue, &message->base);
    return true;
}

/* Returns where the bytes of the first unsent entry are, which must be in the queue. */
static struct queue_place read_next_entry(struct entry *out)
{
    struct queue_place place = backlog.sent_bytes ? backlog.next : backlog.queue.head;
    byte_queue_read(&place, out, sizeof *out);
    return place;
}

static void pass_entry(void)
{
    struct entry entry;
    backlog.next = read_next_entry(&entry);
    byte_queue_read(&backlog.next, NULL, stored_bytes(&entry) - sizeof entry);
    backlog.sent_bytes += stored_bytes(&entry);
    count_in(&backlog.tallies.sent, &entry);
}

static bool open_entry(void)
{
    if (backlog.sent_bytes == backlog.queue.size_bytes && !store_gathered()) return false;
    backlog.place = read_next_entry(&backlog.open);
    size_t compressed_bytes = backlog.open.compressed_bytes;
    backlog.expanded = compressed_bytes ? batches_expand(backlog.place, compressed_bytes) : NULL;
    if (compressed_bytes && !backlog.expanded) return false;
    backlog.rest_bytes = backlog.open.wire_bytes;
    return true;
}

ProtobufCBinaryData backlog_peek(void)
{
    if (!backlog.rest_bytes && (!backlog_unsent_bytes() || !open_entry()))
        return (ProtobufCBinaryData){(size_t)backlog_unsent_bytes(), NULL};
    if (!backlog.expanded) return byte_queue_span(backlog.place, backlog.rest_bytes);
    return (ProtobufCBinaryData){backlog.rest_bytes, (uint8_t *)backlog.expanded};
}

void backlog_advance(size_t size_bytes)
{
    if (backlog.expanded)
        backlog.expanded += size_bytes;
    else
        byte_queue_read(&backlog.place, NULL, size_bytes);
    backlog.rest_bytes -= size_bytes;
    if (!backlog.rest_bytes) pass_entry();
}

bool backlog_is_inside_message(void)
{
    return backlog.rest_bytes != 0;
}

void backlog_release(uint64_t message_count)
{
    while (backlog.sent_bytes) {
        struct entry entry;
        struct queue_place place = backlog.queue.head;
        byte_queue_read(&place, &entry, sizeof entry);
        if (backlog.tallies.released.message_count + entry.message_count > message_count) return;
        count_in(&backlog.tallies.released, &entry);
        backlog.batch_count -= entry.compressed_bytes != 0;
        backlog.sent_bytes -= stored_bytes(&entry);
        byte_queue_drop(&backlog.queue, stored_bytes(&entry));
    }
}

/* A message's first byte tells its field. */
static bool is_heartbeat(const uint8_t *message)
{
    return message[WIRE_HEADER_BYTES] >> 3 == HEAPWIRE__AGENT_MESSAGE__MESSAGE_HEARTBEAT;
}

bool backlog_seek(uint64_t message_count)
{
    struct backlog_tallies *tallies = &backlog.tallies;
    if (message_count < tallies->released.message_count || message_count > tallies->added.message_count) return false;
    if (!store_gathered()) return false;
    tallies->sent = tallies->released;
    backlog.sent_bytes = backlog.rest_bytes = 0;
    while (tallies->sent.message_count < message_count) {
        struct entry entry;
        read_next_entry(&entry);
        if (tallies->sent.message_count + entry.message_count > message_count) break;
        pass_entry();
    }
    uint64_t skipped_count = message_count - tallies->sent.message_count;
    if (skipped_count && (!open_entry() || !backlog.expanded)) return false; /* Only a batch holds several. */
    while (skipped_count) {
        skipped_count -= !is_heartbeat(backlog.expanded);
        backlog_advance(WIRE_HEADER_BYTES + wire_get_length(backlog.expanded));
    }
    return true;
}

void backlog_trim(void)
{
    if (!backlog.batch_count && !backlog.gathered.wire_bytes) batches_rest();
    byte_queue_trim();
}
