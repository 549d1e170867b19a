/* Saves with each commit what it takes to go on with a capture that has a key, and rebuilds the capture from that. */
#include "server/ingest/capture_internal.h"
#include "server/ingest/resume/model_state.h"

#define MESSAGE(name) HEAPWIRE__AGENT_MESSAGE__MESSAGE_##name

void capture_state_note(struct capture *c, const Heapwire__AgentMessage *message)
{
    if (!c->has_key) return;
    receipts_note_message(&c->receipts, message);
    Heapwire__AgentMessage__MessageCase kind = message->message_case;
    if (kind == MESSAGE(HOOKED_FUNCTIONS)) state_put_message(&c->modules, message);
    /* A snapshot is stored only at its end. Until then its messages are, since the agent may forget them. */
    if (kind == MESSAGE(SNAPSHOT_BEGIN) || kind == MESSAGE(SNAPSHOT_END)) state_clear(&c->snapshot);
    if (c->taker.current && (kind == MESSAGE(SNAPSHOT_BEGIN) || kind == MESSAGE(SNAPSHOT_PART)))
        state_put_message(&c->snapshot, message);
}

static void pass_reports(struct reports *r, struct state_stream *s)
{
    STATE_PASS(s, r->clock_ns);
    STATE_PASS(s, r->lost_event_count);
    STATE_PASS(s, r->first_private_bytes);
    STATE_PASS(s, r->peak_private_bytes);
    STATE_PASS(s, r->static_bytes);
    STATE_PASS(s, r->has_gaps);
    STATE_PASS(s, r->misses_calls);
    for (int i = 0; i < 2; i++) {
        STATE_PASS(s, r->notice_counts[i]);
        STATE_PASS(s, r->doubts_frees[i]);
    }
}

static void pass_latest(struct capture *c, struct state_stream *s)
{
    if (state_number(s, STATE_VERSION) != STATE_VERSION && state_is_sound(s))
        (void)error_set(&s->failure, HEAPWIRE_EUNSUPPORTED, "another version of heapwire has recorded it");
    STATE_PASS(s, c->told_of_unknown_events);
    pass_reports(&c->reports, s);
    taker_pass(&c->taker, s);
    model_state_pass(&c->model, s);
}

int capture_state_save(struct capture *c, struct heapwire_error *err)
{
    if (!c->has_key) return 0;
    struct state_stream latest = state_writer(c->store, STATE_LATEST);
    state_clear(&latest);
    pass_latest(c, &latest);
    TRY(state_close(&latest, err));
    TRY(catalog_save(&c->definitions, &c->model.recorder, &c->saved_catalog, err));
    TRY(base_save(&c->base, &c->model, err));
    TRY(state_flush(&c->modules, err));
    TRY(state_flush(&c->snapshot, err));
    return delivery_update(c->store, c->receipts.applied.count, c->reports.said_goodbye ? &c->reports.goodbye : NULL,
                           c->stop_wanted, err);
}

static int replay_about_modules(struct capture *c, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    if (message->message_case == MESSAGE(HOOKED_FUNCTIONS))
        return inspector_add_hooked(c->inspector, message->hooked_functions, err);
    for (size_t i = 0; message->message_case == MESSAGE(DEFINITIONS) && i < message->definitions->n_modules; i++) {
        const Heapwire__ModuleLoad *load = message->definitions->modules[i];
        c->definitions.module_count++;
        TRY(resolver_add_load(c->resolver, load, err));
        if (c->captures_heap) TRY(inspector_note_module(c->inspector, load, err));
    }
    return 0;
}

static int replay_about_snapshot(struct capture *c, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    bool fits = message->message_case == MESSAGE(SNAPSHOT_BEGIN) || message->message_case == MESSAGE(SNAPSHOT_PART);
    return fits ? taker_replay(&c->taker, message, err) : 0;
}

static int replay(struct capture *c, enum state_part part,
                  int (*apply)(struct capture *c, const Heapwire__AgentMessage *message, struct heapwire_error *err),
                  struct heapwire_error *err)
{
    struct state_stream s = state_reader(c->store, part);
    for (Heapwire__AgentMessage *message; state_has_more(&s) && (message = state_get_message(&s));) {
        if (apply(c, message, err) < 0) s.failure = *err;
        heapwire__agent_message__free_unpacked(message, NULL);
    }
    return state_close(&s, err);
}

static int restore_latest(struct capture *c, uint64_t message_count, struct heapwire_error *err)
{
    struct state_stream latest = state_reader(c->store, STATE_LATEST);
    /* The CaptureBegin comes with the file, and needs no commit. */
    if (message_count > 1 || state_has_more(&latest)) pass_latest(c, &latest);
    return state_close(&latest, err);
}

int capture_state_restore(struct capture *c, const struct capture_options *options, struct heapwire_error *err)
{
    const struct delivery *stored = options->stored;
    struct definitions *d = &c->definitions;
    TRY(catalog_restore(d, &c->model.recorder, &c->saved_catalog, err));
    TRY(restore_latest(c, stored->message_count, err));
    TRY(base_restore(&c->base, &c->model, options->progress, options->progress_context, err));
    if (stored->goodbye) reports_note_goodbye(&c->reports, stored->goodbye);
    c->stop_wanted = stored->stop_wanted;
    c->taker.may_misfit = true;

    TRY(resolver_restore_texts(c->resolver, err));
    TRY(replay(c, STATE_MODULES, replay_about_modules, err));
    TRY(resolver_restore_codes(c->resolver, d->module_count, &d->code_count, err));
    return replay(c, STATE_SNAPSHOT, replay_about_snapshot, err);
}
