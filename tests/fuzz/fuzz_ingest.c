/* An input is what an agent sends: a framed Hello, and then framed AgentMessages, of which the first begins a capture.
 * Whatever ingest makes of it, the session must answer every query, live and from its file, and agree with itself.
 *
 * Two messages have a second meaning here. An empty one asks the live session. A Notice also brings nearly a block of
 * heap events, so that short inputs reach across blocks. */
#include "proto/wire/message_reader.h"
#include "server/finish/finish.h"
#include "server/sessions/route/live_view.h"
#include "server/store/block.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/queries.h"

#include <string.h>

enum { MAX_LIVE_VIEWS = 2, MAX_FILLERS = 2, FILLER_EVENTS = BLOCK_RECORDS - 16 };

struct link {
    struct input input;
    struct message_reader reader;
    uint64_t choice;
    unsigned view_count, filler_count;
};

/* NULL at the end of the input, and for a message that is refused. */
static struct raw_message *next_raw(struct link *link)
{
    struct heapwire_error err;
    struct raw_message *raw = NULL;
    while (!raw && input_bytes(link->input)) {
        size_t room_bytes;
        uint8_t *room = message_reader_room(&link->reader, &room_bytes);
        struct input part = input_take(&link->input, room_bytes);
        memcpy(room, part.next, input_bytes(part));
        if (message_reader_advance(&link->reader, input_bytes(part), WIRE_MAX_MESSAGE_BYTES, &raw, &err) < 0)
            return NULL;
    }
    return raw;
}

static void *next_message(struct link *link, const ProtobufCMessageDescriptor *type)
{
    struct raw_message *raw = next_raw(link);
    void *message = raw ? protobuf_c_message_unpack(type, NULL, raw->size_bytes, raw->bytes) : NULL;
    free(raw);
    return message;
}

static void check_view(struct link *link, struct view *v)
{
    struct heapwire_error err;
    REQUIRE(queries_ask_all(v, link->choice++, &err) == 0, err.message);
    queries_check_totals(v);
    view_close(v);
}

static int add_filler(struct capture *c, struct heapwire_error *err)
{
    static uint8_t kinds[FILLER_EVENTS], zeros[FILLER_EVENTS], sizes[FILLER_EVENTS / 2];
    if (!sizes[0])
        for (size_t i = 0; i < sizeof sizes; i++)
            kinds[2 * i + 1] = HEAPWIRE__EVENT_KIND__EVENT_HEAP_FREE, sizes[i] = 8;
    Heapwire__EventRun run = HEAPWIRE__EVENT_RUN__INIT, *runs = &run;
    run.thread = 1;
    run.kinds = (ProtobufCBinaryData){sizeof kinds, kinds};
    run.sizes = (ProtobufCBinaryData){sizeof sizes, sizes};
    run.times = run.stacks = run.addresses = (ProtobufCBinaryData){sizeof zeros, zeros};
    static uint8_t addresses[FILLER_EVENTS] = {0x10};
    run.addresses.data = addresses;
    Heapwire__Events events = HEAPWIRE__EVENTS__INIT;
    events.n_runs = 1;
    events.runs = &runs;
    Heapwire__AgentMessage message = HEAPWIRE__AGENT_MESSAGE__INIT;
    message.message_case = HEAPWIRE__AGENT_MESSAGE__MESSAGE_EVENTS;
    message.events = &events;
    return capture_apply(c, &message, err);
}

static int apply(struct link *link, struct capture *c, const Heapwire__AgentMessage *message,
                 struct heapwire_error *err)
{
    int rc = capture_apply(c, message, err);
    if (rc < 0) return rc;
    if (message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_NOTICE && link->filler_count++ < MAX_FILLERS)
        return add_filler(c, err);
    if (!message->message_case && link->view_count++ < MAX_LIVE_VIEWS) {
        struct view *v;
        REQUIRE(live_view_open(c, VIEW_CONTENTS, NULL, NULL, &v, err) == 0, err->message);
        check_view(link, v);
    }
    return capture_tick(c, err);
}

static void record(struct link *link, const Heapwire__Process *process, const Heapwire__CaptureBegin *begin)
{
    struct heapwire_error err, ending_err;
    struct capture_options options = {.path = fuzz_fresh_path(), .session_id = 1, .process = process, .begin = begin};
    struct capture *c = NULL;
    int rc = capture_open(&options, &c, &err);
    for (Heapwire__AgentMessage *m; rc == 0 && (m = next_message(link, &heapwire__agent_message__descriptor));) {
        rc = apply(link, c, m, &err);
        heapwire__agent_message__free_unpacked(m, NULL);
    }
    REQUIRE(rc == 0 || rc == HEAPWIRE_EPROTO || rc == HEAPWIRE_ELIMIT, err.message);
    if (!c) return;
    enum end_cause cause = rc < 0 ? end_cause_of_error(rc) : END_DISCONNECTED;
    REQUIRE(finish_capture(c, cause, rc < 0 ? err.message : NULL, options.symbol_dirs, &ending_err) == 0,
            ending_err.message);
    capture_close(c);

    struct view *v;
    REQUIRE(view_open(options.path, &v, &err) == 0, err.message);
    REQUIRE(rc == 0 || !v->session.complete, "a refused capture counts as complete");
    REQUIRE(end_cause_of(&v->session) != END_STORAGE_ERROR, v->session.warnings[0]);
    check_view(link, v);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct link link = {.input = {data, data + size_bytes}, .choice = size_bytes};
    Heapwire__Hello *hello = next_message(&link, &heapwire__hello__descriptor);
    Heapwire__AgentMessage *first = hello ? next_message(&link, &heapwire__agent_message__descriptor) : NULL;
    if (first && hello->process && first->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_BEGIN)
        record(&link, hello->process, first->begin);
    if (first) heapwire__agent_message__free_unpacked(first, NULL);
    if (hello) heapwire__hello__free_unpacked(hello, NULL);
    free(link.reader.message);
    return 0;
}
