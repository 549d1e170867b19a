#include "server/sessions/titles/inbox.h"

#include <stdlib.h>

#include "proto/base/numbers.h"
#include "proto/os/clock.h"
#include "server/ingest/capture.h"

enum {
    /* docs/limits.md lists these three. */
    MAX_INPUT_BYTES = 4 << 20,
    MAX_BACKLOG_BYTES = 64 << 20,   /* On top of that, while storing stands still, as it does for a slow disk. */
    MAX_UNPACKED_BYTES = 160 << 20, /* Of one message. A row of empty parts would grow 80 times. */

    MESSAGE_OVERHEAD_BYTES = 64, /* So that the bound also holds for empty messages. */
    ALLOCATION_OVERHEAD_BYTES = 16,
    MAX_GOODBYE_BYTES = 1024, /* The loop unpacks no larger message. */
    BEGIN_TAG = 0x0a,         /* The first byte of an AgentMessage that holds a CaptureBegin. */
    DEFINITIONS_TAG = 0x12,
    SNAPSHOT_BEGIN_TAG = 0x5a,
    RESUME_TAG = 0x7a,
    MODULES_TAG = 0x0a, /* The first byte of Definitions that have modules. */
    HELD_UP_MS = 90,    /* Far longer than a message usually takes to store. */
    IDLE_NS = CAPTURE_TICK_MS * 1000000 / 2,
};

int inbox_init(struct inbox *box, struct title_link link, struct heapwire_error *err)
{
    *box = (struct inbox){.link = link, .queue_end = &box->queue};
    return uv_mutex_init(&box->mutex) < 0 || uv_cond_init(&box->arrived) < 0 ? error_no_memory(err) : 0;
}

void inbox_free(struct inbox *box)
{
    for (struct raw_message *raw; (raw = box->queue);) {
        box->queue = raw->next;
        free(raw);
    }
    uv_cond_destroy(&box->arrived);
    uv_mutex_destroy(&box->mutex);
}

static bool is_goodbye(const Heapwire__AgentMessage *message)
{
    return message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_GOODBYE;
}

void inbox_send_receipt(struct inbox *box)
{
    Heapwire__AgentCommand command = HEAPWIRE__AGENT_COMMAND__INIT;
    command.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_GOODBYE_RECEIVED;
    command.goodbye_received = true;
    box->link.command(box->link.context, &command);
}

/* The title stands still, and is to know that it waits for a collector that is alive. */
static void confirm_snapshot(struct inbox *box)
{
    Heapwire__SnapshotBlocks none = HEAPWIRE__SNAPSHOT_BLOCKS__INIT;
    Heapwire__AgentCommand command = HEAPWIRE__AGENT_COMMAND__INIT;
    command.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_SNAPSHOT_BLOCKS;
    command.snapshot_blocks = &none;
    box->link.command(box->link.context, &command);
}

/* A title must slow down if it is faster than ingest, but not for a wait that ingest can make up. Needs the mutex. */
static void excuse_backlog(struct inbox *box)
{
    if (box->busy_since_ms && clock_now_ms() - box->busy_since_ms >= HELD_UP_MS)
        box->backlog_bytes = min_u64(box->queued_bytes, MAX_BACKLOG_BYTES);
}

/* At half, so that the loop wakes once for many messages. Needs the mutex. */
static void resume_if_room(struct inbox *box)
{
    if (!box->paused || box->queued_bytes - box->backlog_bytes > MAX_INPUT_BYTES / 2) return;
    box->paused = false;
    box->link.resume_input(box->link.context);
}

static bool must_precede_exit(const struct raw_message *raw)
{
    if (!raw->size_bytes) return false;
    if (raw->bytes[0] != DEFINITIONS_TAG) return raw->bytes[0] == BEGIN_TAG || raw->bytes[0] == RESUME_TAG;
    size_t at = 1;
    while (at < raw->size_bytes && raw->bytes[at++] & 0x80) continue; /* Their length. */
    return at < raw->size_bytes && raw->bytes[at] == MODULES_TAG;
}

struct scratch {
    size_t used_words;
    uint64_t words[MAX_GOODBYE_BYTES * 16]; /* No goodbye unpacks to more, whatever fields it has. */
};

static void *allocate_scratch(void *scratch, size_t size_bytes)
{
    struct scratch *s = scratch;
    size_t word_count = size_bytes / sizeof *s->words + 1;
    if (word_count > COUNT_OF(s->words) - s->used_words) return NULL;
    s->used_words += word_count;
    return &s->words[s->used_words - word_count];
}

static void keep_scratch(void *scratch, void *part)
{
    (void)scratch, (void)part;
}

/* It unpacks on the stack, so that a lack of memory cannot leave a title waiting for its receipt. */
static bool is_short_goodbye(const struct raw_message *raw)
{
    if (raw->size_bytes > MAX_GOODBYE_BYTES) return false;
    struct scratch scratch;
    scratch.used_words = 0;
    ProtobufCAllocator allocator = {allocate_scratch, keep_scratch, &scratch};
    const Heapwire__AgentMessage *message = heapwire__agent_message__unpack(&allocator, raw->size_bytes, raw->bytes);
    return message && is_goodbye(message);
}

bool inbox_put(struct inbox *box, struct raw_message *raw)
{
    /* The title is waiting to exit, and need not wait for its events to be stored. Its session must exist,
     * though, or a script that goes on to ask for `latest` would get the one before. And some of its
     * modules can be reached only through its /proc folder. */
    bool goodbye = is_short_goodbye(raw);
    if (raw->size_bytes && raw->bytes[0] == SNAPSHOT_BEGIN_TAG) confirm_snapshot(box);
    uv_mutex_lock(&box->mutex);
    if (must_precede_exit(raw)) box->opening = raw;
    box->expects_counts |= raw->size_bytes && raw->bytes[0] == RESUME_TAG;
    bool receipt_waits = goodbye && box->opening, sends_receipt = goodbye && !box->opening && !box->commits_goodbye;
    box->owed_receipts += receipt_waits;
    *box->queue_end = raw;
    box->queue_end = &raw->next;
    box->queued_bytes += raw->size_bytes + MESSAGE_OVERHEAD_BYTES;
    excuse_backlog(box);
    /* The end of the connection follows a goodbye, and should be seen at once. */
    bool full = box->queued_bytes - box->backlog_bytes >= (size_t)MAX_INPUT_BYTES * (goodbye ? 2 : 1);
    box->paused |= full;
    uv_mutex_unlock(&box->mutex);
    uv_cond_signal(&box->arrived);
    if (sends_receipt) inbox_send_receipt(box);
    return full;
}

void inbox_check_room(struct inbox *box)
{
    uv_mutex_lock(&box->mutex);
    excuse_backlog(box);
    resume_if_room(box);
    uv_mutex_unlock(&box->mutex);
}

/* Needs the mutex, so that no count overtakes the beginning of the next capture. */
static void send_count(struct inbox *box)
{
    Heapwire__AgentCommand command = HEAPWIRE__AGENT_COMMAND__INIT;
    command.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_COMMITTED;
    command.committed = box->acknowledged_count;
    box->link.command(box->link.context, &command);
}

bool inbox_has_key(struct inbox *box)
{
    uv_mutex_lock(&box->mutex);
    bool has_key = box->expects_counts;
    uv_mutex_unlock(&box->mutex);
    return has_key;
}

void inbox_repeat_count(struct inbox *box)
{
    uv_mutex_lock(&box->mutex);
    if (box->expects_counts) send_count(box);
    uv_mutex_unlock(&box->mutex);
}

void inbox_begin_capture(struct inbox *box, bool has_key)
{
    uv_mutex_lock(&box->mutex);
    box->commits_goodbye = box->expects_counts = has_key;
    box->acknowledged_count = 0;
    uv_mutex_unlock(&box->mutex);
}

void inbox_acknowledge(struct inbox *box, uint64_t count)
{
    if (count <= box->acknowledged_count) return; /* This thread alone writes it. */
    uv_mutex_lock(&box->mutex);
    box->acknowledged_count = count;
    send_count(box);
    uv_mutex_unlock(&box->mutex);
}

void inbox_close(struct inbox *box, enum end_cause cause, const struct heapwire_error *detail)
{
    uv_mutex_lock(&box->mutex);
    box->closed = true;
    box->end_cause = cause;
    if (detail) box->detail = *detail;
    uv_mutex_unlock(&box->mutex);
    uv_cond_signal(&box->arrived);
}

static struct raw_message *dequeue(struct inbox *box, bool *over)
{
    uv_mutex_lock(&box->mutex);
    box->busy_since_ms = 0;
    if (!box->queue && !box->closed) (void)uv_cond_timedwait(&box->arrived, &box->mutex, IDLE_NS);
    box->busy_since_ms = clock_now_ms();
    struct raw_message *raw = box->queue;
    *over = !raw && box->closed;
    if (raw) {
        box->queue = raw->next;
        if (!box->queue) box->queue_end = &box->queue;
        box->queued_bytes -= raw->size_bytes + MESSAGE_OVERHEAD_BYTES;
        /* The title goes on at most of ingest's speed while the backlog is worked off. */
        box->backlog_bytes -= min_u64(box->backlog_bytes, raw->size_bytes / 4);
        box->backlog_bytes = min_u64(box->backlog_bytes, box->queued_bytes);
    }
    resume_if_room(box);
    uv_mutex_unlock(&box->mutex);
    return raw;
}

struct budget {
    size_t left_bytes;
    bool lacks_memory;
};

static void *allocate_within(void *budget, size_t size_bytes)
{
    struct budget *b = budget;
    bool fits = size_bytes + ALLOCATION_OVERHEAD_BYTES < b->left_bytes;
    b->left_bytes = fits ? b->left_bytes - size_bytes - ALLOCATION_OVERHEAD_BYTES : 0;
    void *part = fits ? malloc(size_bytes) : NULL;
    b->lacks_memory |= fits && !part;
    return part;
}

static void release_part(void *budget, void *part)
{
    (void)budget;
    free(part);
}

int inbox_take(struct inbox *box, const Heapwire__AgentMessage **out, bool *over, struct heapwire_error *err)
{
    *out = NULL;
    const struct raw_message *raw = box->taken = dequeue(box, over);
    if (!raw) return 0;

    struct budget budget = {.left_bytes = MAX_UNPACKED_BYTES};
    ProtobufCAllocator allocator = {allocate_within, release_part, &budget};
    *out = box->unpacked = heapwire__agent_message__unpack(&allocator, raw->size_bytes, raw->bytes);
    if (!*out && budget.lacks_memory) return error_no_memory(err);
    if (!*out && !budget.left_bytes)
        return error_set(err, HEAPWIRE_ELIMIT, "a message unpacks to more than the limit of %d MiB",
                         MAX_UNPACKED_BYTES >> 20);
    if (!*out) return error_set(err, HEAPWIRE_EPROTO, "a message of %zu bytes is malformed", raw->size_bytes);
    if (raw->size_bytes > MAX_GOODBYE_BYTES && is_goodbye(*out) && !box->commits_goodbye) inbox_send_receipt(box);
    return 0;
}

static void send_owed_receipts(struct inbox *box)
{
    uv_mutex_lock(&box->mutex);
    if (box->opening == box->taken) box->opening = NULL;
    size_t count = box->opening ? 0 : box->owed_receipts;
    box->owed_receipts -= count;
    uv_mutex_unlock(&box->mutex);
    while (count-- > 0 && !box->commits_goodbye) inbox_send_receipt(box);
}

void inbox_done(struct inbox *box, bool is_stored)
{
    if (box->taken && is_stored) send_owed_receipts(box);
    if (box->unpacked) heapwire__agent_message__free_unpacked(box->unpacked, NULL);
    free(box->taken);
    box->taken = NULL;
    box->unpacked = NULL;
}
