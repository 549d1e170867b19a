#include "tools/cli/recording/playback.h"

#include <inttypes.h>

#include "proto/base/text.h"
#include "proto/wire/message.h"
#include "proto/wire/naming.h"

/* The first byte of an AgentMessage that holds one of these. */
enum { EVENTS_TAG = 0x1a, GOODBYE_TAG = 0x3a };

static int damaged(const struct playback *p, const char *how, struct heapwire_error *err)
{
    return error_set(err, HEAPWIRE_EFAILED, "%.700s is damaged: %s", p->reader->path, how);
}

static int send_framed(struct playback *p, const uint8_t *framed, size_t size_bytes, struct heapwire_error *err)
{
    int rc = client_send_framed(p->client, framed, size_bytes, err);
    p->has_lost_collector = rc < 0;
    return rc;
}

static int send_message(struct playback *p, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    uint8_t *framed;
    size_t size_bytes;
    TRY(message_pack(&message->base, WIRE_MAX_MESSAGE_BYTES, &framed, &size_bytes, err));
    int rc = send_framed(p, framed, size_bytes, err);
    free(framed);
    return rc;
}

/* Passes over other commands, which a recording cannot obey. */
static int await_command(struct playback *p, Heapwire__AgentCommand__CommandCase wanted, struct heapwire_error *err)
{
    for (bool has_come = false; !has_come;) {
        Heapwire__AgentCommand *command;
        int rc = client_receive_command(p->client, &command, err);
        p->has_lost_collector = rc < 0 && wanted != HEAPWIRE__AGENT_COMMAND__COMMAND_SESSION_ID;
        TRY(rc);
        has_come = command->command_case == wanted;
        if (command->command_case == HEAPWIRE__AGENT_COMMAND__COMMAND_SESSION_ID)
            rc = array_push(&p->session_ids, err, command->session_id);
        heapwire__agent_command__free_unpacked(command, NULL);
        TRY(rc);
    }
    return 0;
}

/* NULL if it is none. Its size is bounded, since a message can take far more room once it is unpacked. */
static void *unpack(const ProtobufCMessageDescriptor *type, struct recorded_message given, size_t max_bytes)
{
    if (!given.framed || given.framed_bytes > max_bytes) return NULL;
    return protobuf_c_message_unpack(type, NULL, given.framed_bytes - WIRE_HEADER_BYTES,
                                     given.framed + WIRE_HEADER_BYTES);
}

static int connect_as(struct playback *p, const Heapwire__Hello *hello, struct heapwire_error *err)
{
    if (!hello || !hello->process) return damaged(p, "a program's first message does not describe it", err);
    Heapwire__Process process = *hello->process;
    process.is_recorded = true;
    process.run_id = (char *)p->run_id;
    p->process_id = process.process_id;
    struct client_options peer = p->peer;
    peer.recorded = &process;
    return client_connect(&peer, &p->client, err);
}

static bool is_replaced(const struct playback *p, ProtobufCBinaryData recorded)
{
    for (struct naming_labels given = naming_labels_of(p->labels); naming_labels_next(&given);) {
        size_t key_bytes = strcspn(given.label, "=") + 1;
        if (recorded.len >= key_bytes && memcmp(recorded.data, given.label, key_bytes) == 0) return true;
    }
    return false;
}

static ProtobufCBinaryData text_or(const char *text, ProtobufCBinaryData otherwise)
{
    return text ? (ProtobufCBinaryData){strlen(text), (uint8_t *)text} : otherwise;
}

static int send_begin(struct playback *p, const Heapwire__AgentMessage *recorded, uint64_t started_unix_ns,
                      struct heapwire_error *err)
{
    if (!recorded || recorded->message_case != HEAPWIRE__AGENT_MESSAGE__MESSAGE_BEGIN ||
        recorded->begin->n_labels > NAMING_MAX_LABELS)
        return damaged(p, "a program's second message does not begin a capture", err);
    ProtobufCBinaryData labels[2 * NAMING_MAX_LABELS];
    Heapwire__CaptureBegin begin = *recorded->begin;
    begin.name = text_or(p->name, begin.name);
    begin.keep = text_or(p->keep, begin.keep);
    begin.started_unix_ns = started_unix_ns;
    begin.key = (ProtobufCBinaryData){0};
    begin.previous_session_id = 0;
    begin.labels = labels;
    begin.n_labels = 0;
    for (size_t i = 0; i < recorded->begin->n_labels; i++)
        if (!is_replaced(p, recorded->begin->labels[i])) labels[begin.n_labels++] = recorded->begin->labels[i];
    for (struct naming_labels given = naming_labels_of(p->labels); naming_labels_next(&given);)
        labels[begin.n_labels++] = (ProtobufCBinaryData){given.length, (uint8_t *)given.label};
    Heapwire__AgentMessage message = *recorded;
    message.begin = &begin;
    TRY(send_message(p, &message, err));
    return await_command(p, HEAPWIRE__AGENT_COMMAND__COMMAND_SESSION_ID, err);
}

static int begin_program(struct playback *p, struct recorded_message first, struct heapwire_error *err)
{
    Heapwire__Hello *hello = unpack(&heapwire__hello__descriptor, first, WIRE_MAX_HELLO_BYTES);
    int rc = connect_as(p, hello, err);
    if (hello) heapwire__hello__free_unpacked(hello, NULL);
    TRY(rc);
    struct recorded_message second;
    TRY(recording_reader_next(p->reader, &second, err));
    Heapwire__AgentMessage *begin = unpack(&heapwire__agent_message__descriptor, second, WIRE_MAX_REQUEST_BYTES);
    rc = send_begin(p, begin, first.started_unix_ns, err);
    if (begin) heapwire__agent_message__free_unpacked(begin, NULL);
    return rc;
}

static int send_cut(struct playback *p, struct heapwire_error *err)
{
    const struct recording_reader *r = p->reader;
    char detail[256] = "the title died without a goodbye or is still running, or the file is cut short";
    Heapwire__RecordingCut cut = HEAPWIRE__RECORDING_CUT__INIT;
    cut.detail = detail;
    if (r->file_bytes < r->header.size_bytes) {
        snprintf(detail, sizeof detail, "the file has only %" PRIu64 " of the %" PRIu64 " bytes that were written",
                 r->file_bytes, r->header.size_bytes);
    } else if (r->header.state == RECORDING_FAILED) {
        snprintf(detail, sizeof detail, "the agent could write no more: %s", r->header.problem);
    } else if (r->header.exit == RECORDING_EXIT_SIGNAL) {
        cut.title_was_killed = true;
        *detail = '\0';
    }
    Heapwire__Goodbye goodbye = HEAPWIRE__GOODBYE__INIT;
    goodbye.recording_cut = &cut;
    Heapwire__AgentMessage message = HEAPWIRE__AGENT_MESSAGE__INIT;
    message.message_case = HEAPWIRE__AGENT_MESSAGE__MESSAGE_GOODBYE;
    message.goodbye = &goodbye;
    return send_message(p, &message, err);
}

static int end_program(struct playback *p, bool is_whole, struct heapwire_error *err)
{
    TRY(is_whole && p->goodbye.count ? send_framed(p, p->goodbye.items, p->goodbye.count, err) : send_cut(p, err));
    TRY(await_command(p, HEAPWIRE__AGENT_COMMAND__COMMAND_GOODBYE_RECEIVED, err));
    client_close(p->client);
    p->client = NULL;
    p->goodbye.count = 0;
    return 0;
}

/* A goodbye is held until it is known to be the last, so that an import which is killed leaves no session that looks
 * whole. Events take one back. */
static int pass_on(struct playback *p, struct recorded_message message, struct heapwire_error *err)
{
    uint8_t tag = message.framed[WIRE_HEADER_BYTES];
    if (tag == EVENTS_TAG || tag == GOODBYE_TAG) p->goodbye.count = 0;
    if (tag == GOODBYE_TAG) return bytes_append(&p->goodbye, message.framed, message.framed_bytes, err);
    return send_framed(p, message.framed, message.framed_bytes, err);
}

static int play(struct playback *p, struct heapwire_error *err)
{
    for (;;) {
        struct recorded_message message;
        TRY(p->peer.on_idle(p->peer.idle_context, err));
        TRY(recording_reader_next(p->reader, &message, err));
        if (!message.framed) return p->client ? end_program(p, recording_reader_is_whole(p->reader), err) : 0;
        if (message.started_unix_ns && p->client) TRY(end_program(p, true, err));
        TRY(message.started_unix_ns ? begin_program(p, message, err) : pass_on(p, message, err));
    }
}

int playback_run(struct playback *p, struct heapwire_error *err)
{
    int rc = play(p, err);
    client_close(p->client);
    p->client = NULL;
    return rc;
}

void playback_free(struct playback *p)
{
    free(p->session_ids.items);
    free(p->goodbye.items);
}
