/* Sorts a capture's messages by kind, and hands each to the part that stores it. */
#include <inttypes.h>

#include "proto/base/units.h"
#include "proto/wire/hook_spec.h"
#include "server/ingest/capture_internal.h"

static int check_limits(struct capture *c, struct heapwire_error *err)
{
    char text[UNITS_TEXT_BYTES];
    uint64_t model_bytes = model_memory_bytes(&c->model);
    TRY(disk_room_check(&c->disk_room, c->store, model_bytes, err));
    if (model_bytes + tag_table_memory_bytes(&c->definitions.tags) > c->max_memory_bytes)
        return error_set(err, HEAPWIRE_ELIMIT,
                         "the session's live blocks and stacks passed the memory limit of %s (--max-session-memory)",
                         units_format_size(text, c->max_memory_bytes));
    if (!c->max_file_bytes) return 0;
    uint64_t size_bytes;
    TRY(store_size(c->store, &size_bytes, err));
    if (size_bytes < c->max_file_bytes) return 0;
    return error_set(err, HEAPWIRE_ELIMIT, "the session reached the size limit of %s (--max-session-size)",
                     units_format_size(text, c->max_file_bytes));
}

static int add_events(struct capture *c, const Heapwire__Events *events, struct heapwire_error *err)
{
    static const char unknown[] =
        "the agent is newer than the collector that recorded this, which skipped some of its events";
    struct model *m = &c->model;
    c->reports.said_goodbye = false;
    TRY(batch_apply(&c->batch, events, m, err));
    if (m->recorder.failure.code) return (*err = m->recorder.failure).code;
    if ((m->recorder.block.next_id + WIRE_MAX_EVENTS * (uint64_t)2) >> HEAP_ID_BITS)
        return error_set(err, HEAPWIRE_ELIMIT, "the session reached the limit of 2^%d allocations", HEAP_ID_BITS);
    if (!m->counts.unknown_events || c->told_of_unknown_events) return 0;
    c->told_of_unknown_events = true;
    return reports_add_notice(&c->reports, (ProtobufCBinaryData){sizeof unknown - 1, (uint8_t *)unknown}, false,
                              c->store, err);
}

static int add_definitions(struct capture *c, const Heapwire__Definitions *d, struct heapwire_error *err)
{
    TRY(definitions_add(&c->definitions, d, &c->model.recorder, c->resolver, err));
    for (size_t i = 0; c->captures_heap && i < d->n_modules; i++)
        TRY(inspector_note_module(c->inspector, d->modules[i], err));
    return 0;
}

static int add_hooked_functions(struct capture *c, const Heapwire__HookedFunctions *hooked, struct heapwire_error *err)
{
    TRY(inspector_add_hooked(c->inspector, hooked, err));
    for (size_t i = 0; i < hooked->n_custom; i++)
        TRY(unmatched_note_hooked(&c->model.unmatched, hooked->custom[i]->allocator, err));
    c->taker.has_other_malloc |= hooked->n_heap != 0;
    return hooked->n_heap ? store_run(c->store, STMT_SET_OTHER_MALLOC, err, NO_VALUES) : 0;
}

static int add_notice(struct capture *c, const Heapwire__Notice *notice, struct heapwire_error *err)
{
    size_t length = strlen(HOOK_SPEC_FAILURE);
    TRY(reports_add_notice(&c->reports, notice->text, notice->calls_unseen != 0, c->store, err));
    bool is_of_hook = notice->text.len >= length && memcmp(notice->text.data, HOOK_SPEC_FAILURE, length) == 0;
    c->reports.misses_calls |= notice->calls_unseen && !is_of_hook;
    return notice->calls_unseen && is_of_hook ? reports_doubt_frees(&c->reports, true, c->store, err) : 0;
}

/* A session that is opened again repeats its searches. */
static int warn_of_copies(void *capture, const char *text, bool is_custom, struct heapwire_error *err)
{
    struct capture *c = capture;
    uint64_t count;
    TRY(store_select_number(c->store, STMT_COUNT_NOTE, &count, err, VALUES(value_text("unseen"), value_text(text))));
    if (count) return 0;
    c->uncommitted = true;
    TRY(reports_add_notice(&c->reports, (ProtobufCBinaryData){strlen(text), (uint8_t *)text}, true, c->store, err));
    return reports_doubt_frees(&c->reports, is_custom, c->store, err);
}

int capture_collect_warnings(struct capture *c, struct heapwire_error *err)
{
    return inspector_collect(c->inspector, warn_of_copies, c, err);
}

static int apply(struct capture *c, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    switch (message->message_case) {
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_EVENTS: return add_events(c, message->events, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_DEFINITIONS: return add_definitions(c, message->definitions, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_HOOKED_FUNCTIONS:
        return add_hooked_functions(c, message->hooked_functions, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_GAP: return reports_add_gap(&c->reports, message->gap, c->store, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_SAMPLE:
        return reports_add_sample(&c->reports, message->sample, c->store, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_NOTICE: return add_notice(c, message->notice, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_HEARTBEAT:
        reports_note_time(&c->reports, message->heartbeat->time_ns);
        return 0;
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_GOODBYE: reports_note_goodbye(&c->reports, message->goodbye); return 0;
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_BEGIN:
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_END:
        TRY(definitions_flush(&c->definitions, &c->model.recorder, err));
        return taker_apply(&c->taker, message, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_MORE_BLOCKS:
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_OWN_BLOCKS:
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_PART: return taker_apply(&c->taker, message, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_BEGIN:
        return error_set(err, HEAPWIRE_EPROTO, "a capture begins within another");
    default: return 0;
    }
}

int capture_apply(struct capture *c, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    lock(c);
    c->uncommitted = true;
    int rc = c->failure.code ? (*err = c->failure).code : apply(c, message, err);
    /* A bad message is found before it changes anything by halves. Any other failure may have. */
    if (rc < 0 && rc != HEAPWIRE_EPROTO) c->failure = *err;
    if (rc == 0) capture_state_note(c, message);
    if (rc == 0 && message->message_case != HEAPWIRE__AGENT_MESSAGE__MESSAGE_GOODBYE) rc = check_limits(c, err);
    if (rc < 0) c->reports.said_goodbye = false;
    unlock(c);
    return rc;
}
