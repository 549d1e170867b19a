/* agent_link.c: carries an agent's messages from the loop to the thread that stores them. */
#include <stdlib.h>

#include "proto/base/numbers.h"
#include "proto/os/clock.h"
#include "proto/wire/message.h"
#include "server/ingest/capture.h"
#include "server/net/limits.h"
#include "server/net/roles.h"
#include "server/sessions/directory/agent_token.h"
#include "server/sessions/titles/intake.h"

enum {
    FRAME_OVERHEAD_BYTES = 64, /* So that the bound also holds for empty messages. */
    ALLOCATION_OVERHEAD_BYTES = 16,
    MAX_GOODBYE_BYTES = 1024, /* The loop unpacks no larger message. */
    BEGIN_TAG = 0x0a,         /* The first byte of an AgentMessage that holds a CaptureBegin. */
    DEFINITIONS_TAG = 0x12,
    MODULES_TAG = 0x0a, /* The first byte of Definitions that have modules. */
    HELD_UP_MS = 90,    /* Far longer than a message usually takes to store. */
    IDLE_NS = CAPTURE_TICK_MS * 1000000 / 2,
};

struct agent_link {
    struct connection *connection;
    Heapwire__Process *process;
    struct recorder *recorder;
    bool saves_token;

    uv_mutex_t mutex;
    uv_cond_t arrived;
    struct frame *queue, **queue_end;
    size_t queued_bytes;
    size_t backlog_bytes; /* The part of that which came while the thread was held up, and counts for no limit. */
    bool paused;
    uint64_t busy_since_ms;       /* When the thread last came for a message. 0 while it waits for one. */
    const struct frame *opening;  /* The newest CaptureBegin or ModuleLoad, until it is taken in. */
    size_t owed_receipts;         /* For the goodbyes that came meanwhile. */
    const char *end_cause;        /* Set once nothing more will be queued. */
    struct heapwire_error detail; /* Of that cause, or empty. */
};

static void send_command(void *context, const Heapwire__AgentCommand *command)
{
    struct agent_link *link = context;
    struct heapwire_error ignored; /* An agent that reads no commands is still recorded. */
    connection_post(link->connection, &command->base, &ignored);
}

static void expect_end(void *context)
{
    connection_expect_end(((struct agent_link *)context)->connection);
}

static void send_error(struct agent_link *link, struct heapwire_error *err)
{
    Heapwire__Error error = message_make_error(err);
    Heapwire__AgentCommand command = HEAPWIRE__AGENT_COMMAND__INIT;
    command.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_ERROR;
    command.error = &error;
    send_command(link, &command);
}

static bool is_goodbye(const Heapwire__AgentMessage *message)
{
    return message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_GOODBYE;
}

static void send_receipt(struct agent_link *link)
{
    Heapwire__AgentCommand command = HEAPWIRE__AGENT_COMMAND__INIT;
    command.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_GOODBYE_RECEIVED;
    command.goodbye_received = true;
    send_command(link, &command);
}

static void send_owed_receipts(struct agent_link *link, const struct frame *stored)
{
    uv_mutex_lock(&link->mutex);
    if (link->opening == stored) link->opening = NULL;
    size_t count = link->opening ? 0 : link->owed_receipts;
    link->owed_receipts -= count;
    uv_mutex_unlock(&link->mutex);
    while (count-- > 0) send_receipt(link);
}

static void *allocate_within(void *budget_bytes, size_t size_bytes)
{
    size_t *left_bytes = budget_bytes;
    bool fits = size_bytes + ALLOCATION_OVERHEAD_BYTES < *left_bytes;
    *left_bytes = fits ? *left_bytes - size_bytes - ALLOCATION_OVERHEAD_BYTES : 0;
    return fits ? malloc(size_bytes) : NULL;
}

static void release_part(void *budget_bytes, void *part)
{
    (void)budget_bytes;
    free(part);
}

static int store_frame(struct agent_link *link, const struct frame *frame, struct heapwire_error *err)
{
    size_t budget_bytes = LIMIT_UNPACKED_BYTES;
    ProtobufCAllocator allocator = {allocate_within, release_part, &budget_bytes};
    Heapwire__AgentMessage *message = heapwire__agent_message__unpack(&allocator, frame->size_bytes, frame->bytes);
    if (!message && !budget_bytes)
        return error_set(err, HEAPWIRE_ELIMIT, "a message unpacks to more than the limit of %d MiB",
                         LIMIT_UNPACKED_BYTES >> 20);
    if (!message) return error_set(err, HEAPWIRE_EPROTO, "a message of %zu bytes is malformed", frame->size_bytes);
    if (frame->size_bytes > MAX_GOODBYE_BYTES && is_goodbye(message)) send_receipt(link);
    int rc = recorder_apply(link->recorder, message, err);
    heapwire__agent_message__free_unpacked(message, &allocator);
    return rc;
}

/* A title must slow down if it is faster than ingest, but not for a wait that ingest can make up. Needs the mutex. */
static void excuse_backlog(struct agent_link *link)
{
    if (link->busy_since_ms && clock_now_ms() - link->busy_since_ms >= HELD_UP_MS)
        link->backlog_bytes = min_u64(link->queued_bytes, LIMIT_BACKLOG_BYTES);
}

/* At half, so that the loop wakes once for many messages. Needs the mutex. */
static void resume_if_room(struct agent_link *link)
{
    if (!link->paused || link->queued_bytes - link->backlog_bytes > LIMIT_INPUT_BYTES / 2) return;
    link->paused = false;
    connection_resume_input(link->connection);
}

/* Returns NULL if nothing came for a while, and sets *over if nothing ever will. */
static struct frame *take_frame(struct agent_link *link, bool *over)
{
    uv_mutex_lock(&link->mutex);
    link->busy_since_ms = 0;
    if (!link->queue && !link->end_cause) (void)uv_cond_timedwait(&link->arrived, &link->mutex, IDLE_NS);
    link->busy_since_ms = clock_now_ms();
    struct frame *frame = link->queue;
    *over = !frame && link->end_cause;
    if (frame) {
        link->queue = frame->next;
        if (!link->queue) link->queue_end = &link->queue;
        link->queued_bytes -= frame->size_bytes + FRAME_OVERHEAD_BYTES;
        /* The title goes on at most of ingest's speed while the backlog is worked off. */
        link->backlog_bytes -= min_u64(link->backlog_bytes, frame->size_bytes / 4);
        link->backlog_bytes = min_u64(link->backlog_bytes, link->queued_bytes);
    }
    resume_if_room(link);
    uv_mutex_unlock(&link->mutex);
    return frame;
}

static void give_up(struct agent_link *link, struct heapwire_error *err)
{
    const char *cause = "storage_error";
    if (err->code == HEAPWIRE_EPROTO) cause = "protocol_error";
    if (err->code == HEAPWIRE_ELIMIT) cause = "limit";
    log_line(&link->connection->hub->registry->log, "dropped %s: %s", link->connection->peer_address, err->message);
    send_error(link, err);
    connection_request_end(link->connection);
    recorder_finish(link->recorder, cause, err->message);
}

static void ingest(void *argument)
{
    struct agent_link *link = argument;
    struct heapwire_error err;
    const struct hub *hub = link->connection->hub;
    int rc = recorder_announce(link->recorder, &err);
    if (rc == 0 && link->saves_token && agent_token_save(hub->registry->store_dir, hub->agent_token, &err) < 0)
        log_line(&hub->registry->log, "%s", err.message);
    for (bool over = false; rc == 0;) {
        struct frame *frame = take_frame(link, &over);
        if (over) break;
        if (frame) rc = store_frame(link, frame, &err);
        if (frame && rc == 0) send_owed_receipts(link, frame);
        free(frame);
        if (rc == 0) rc = recorder_tick(link->recorder, &err);
    }
    if (rc < 0)
        give_up(link, &err);
    else
        recorder_finish(link->recorder, link->end_cause, *link->detail.message ? link->detail.message : NULL);
}

static bool must_precede_exit(const struct frame *frame)
{
    if (!frame->size_bytes) return false;
    if (frame->bytes[0] != DEFINITIONS_TAG) return frame->bytes[0] == BEGIN_TAG;
    size_t at = 1;
    while (at < frame->size_bytes && frame->bytes[at++] & 0x80) continue; /* Their length. */
    return at < frame->size_bytes && frame->bytes[at] == MODULES_TAG;
}

static void on_frame(void *state, struct frame *frame)
{
    struct agent_link *link = state;
    /* The title is waiting to exit, and need not wait for its events to be stored. Its session must exist,
     * though, or a script that goes on to ask for `latest` would get the one before. And some of its
     * modules can be reached only through its /proc folder. */
    bool goodbye = false;
    if (frame->size_bytes <= MAX_GOODBYE_BYTES) {
        Heapwire__AgentMessage *message = heapwire__agent_message__unpack(NULL, frame->size_bytes, frame->bytes);
        goodbye = message && is_goodbye(message);
        if (message) heapwire__agent_message__free_unpacked(message, NULL);
    }
    uv_mutex_lock(&link->mutex);
    if (must_precede_exit(frame)) link->opening = frame;
    bool receipt_waits = goodbye && link->opening;
    link->owed_receipts += receipt_waits;
    *link->queue_end = frame;
    link->queue_end = &frame->next;
    link->queued_bytes += frame->size_bytes + FRAME_OVERHEAD_BYTES;
    excuse_backlog(link);
    /* The end of the connection follows a goodbye, and should be seen at once. */
    bool full = link->queued_bytes - link->backlog_bytes >= (size_t)LIMIT_INPUT_BYTES * (goodbye ? 2 : 1);
    link->paused |= full;
    uv_mutex_unlock(&link->mutex);
    uv_cond_signal(&link->arrived);
    if (goodbye && !receipt_waits) send_receipt(link);
    if (full) connection_pause_input(link->connection);
}

static void on_paused(void *state)
{
    struct agent_link *link = state;
    uv_mutex_lock(&link->mutex);
    excuse_backlog(link);
    resume_if_room(link);
    uv_mutex_unlock(&link->mutex);
}

static void on_end(void *state, enum connection_end how, struct heapwire_error *reason)
{
    static const char *const causes[] = {
        [CONNECTION_CLOSED] = "disconnected",
        [CONNECTION_LOST] = "disconnected",
        [CONNECTION_REFUSED] = "protocol_error",
        [CONNECTION_STOPPED] = "collector_stopped",
    };
    struct agent_link *link = state;
    /* After the other ends, the agent should try again as it does for any broken connection. */
    if (how == CONNECTION_REFUSED) send_error(link, reason);
    recorder_note_leaving(link->recorder);
    uv_mutex_lock(&link->mutex);
    link->end_cause = causes[how];
    if (reason && how != CONNECTION_STOPPED) link->detail = *reason;
    uv_mutex_unlock(&link->mutex);
    uv_cond_signal(&link->arrived);
}

static void release(void *state)
{
    struct agent_link *link = state;
    for (struct frame *frame; (frame = link->queue);) {
        link->queue = frame->next;
        free(frame);
    }
    recorder_close(link->recorder);
    if (link->process) heapwire__process__free_unpacked(link->process, NULL);
    uv_cond_destroy(&link->arrived);
    uv_mutex_destroy(&link->mutex);
    free(link);
}

static const struct connection_role agent_role = {PEER_AGENT, WIRE_MAX_MESSAGE_BYTES, on_frame, on_end, release,
                                                  on_paused};

int agent_link_open(struct connection *c, const Heapwire__Process *process, bool saves_token,
                    struct heapwire_error *err)
{
    struct agent_link *link = calloc(1, sizeof *link);
    if (!link || uv_mutex_init(&link->mutex) < 0 || uv_cond_init(&link->arrived) < 0) {
        free(link);
        return error_no_memory(err);
    }
    link->connection = c;
    link->saves_token = saves_token;
    link->queue_end = &link->queue;
    link->process = message_copy(&process->base);
    struct title_link way_back = {send_command, expect_end, link};
    if (link->process) link->recorder = recorder_open(c->hub->registry, link->process, c->peer_address, way_back);
    if (!link->recorder) {
        release(link);
        return error_no_memory(err);
    }
    connection_set_role(c, &agent_role, link);
    return 0;
}

void agent_link_start(struct connection *c)
{
    struct heapwire_error err;
    struct agent_link *link = c->state;
    if (connection_add_worker(c, ingest, link, &err) < 0) give_up(link, &err);
}
