#include "server/ingest/snapshot/taker.h"

#include <stdio.h>

#include "proto/base/numbers.h"
#include "proto/base/units.h"
#include "proto/os/clock.h"
#include "proto/wire/snapshot_problem.h"
#include "server/ingest/snapshot/snapshot.h"
#include "server/ingest/write/title_text.h"

#define CAUSE(name) HEAPWIRE__SNAPSHOT_BEGIN__CAUSE__CAUSE_##name
enum { MESSAGES_PER_BATCH = 32, MAX_BLOCKS = INT32_MAX - 1, MAX_REASON_BYTES = 128, PROBLEM_BYTES = 1024 };
static const uint64_t MAX_TIME_NS = (uint64_t)1 << 61;

static const char SAMPLED[] = "the heap is sampled, and a snapshot needs every block: record without --sample";

static bool is_sampled(const struct taker *t)
{
    return t->model->recorder.sampling.interval_bytes;
}

uint64_t taker_held_position(const struct taker *t)
{
    return t->current ? t->current->moment.position : UINT64_MAX;
}

void taker_drop_current(struct taker *t)
{
    struct open_snapshot *s = t->current;
    if (!s) return;
    inventory_free(&s->inventory);
    own_list_free(&s->own_list);
    findings_free(&s->findings);
    callers_free(&s->callers);
    free(s->order.items);
    free(s->root_ids.items);
    free(s);
    t->current = NULL;
}

static void send_blocks(const struct taker *t, Heapwire__SnapshotBlocks *blocks)
{
    Heapwire__AgentCommand command = HEAPWIRE__AGENT_COMMAND__INIT;
    command.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_SNAPSHOT_BLOCKS;
    command.snapshot_blocks = blocks;
    if (t->command && !t->is_recorded) t->command(t->command_context, &command);
}

static void send_batch(const struct taker *t)
{
    uint8_t room[SNAPSHOT_ROOM_BYTES];
    Heapwire__SnapshotBlocks blocks = HEAPWIRE__SNAPSHOT_BLOCKS__INIT;
    blocks.id = t->current->id;
    for (unsigned count = 1; !blocks.last && !blocks.waits; count++) {
        snapshot_list_more(t->current, room, &blocks);
        blocks.waits = !blocks.last && count == MESSAGES_PER_BATCH;
        send_blocks(t, &blocks);
    }
}

static uint64_t time_of(const struct taker *t, const Heapwire__SnapshotBegin *begin)
{
    return max_u64(min_u64(begin->time_ns, MAX_TIME_NS), t->model->now_ns);
}

/* Why the heap may have blocks that were not recorded, or NULL. */
static const char *why_blocks_are_unknown(const struct taker *t)
{
    const struct unmatched *u = &t->model->unmatched;
    if (!(t->kinds & HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP)) return "the heap is not recorded";
    if (u->began_late) return "the title ran before the capture began";
    if (t->reports->has_gaps) return "events were lost";
    bool misses_calls = t->reports->doubts_frees[false] || t->reports->misses_calls || u->heap.free_count;
    return misses_calls ? "some heap calls are not recorded" : NULL;
}

static int take_inventory(struct taker *t, struct open_snapshot *s, const char *pools, bool is_last,
                          struct heapwire_error *err)
{
    TRY(inventory_take_blocks(&s->inventory, t->model, pools, !t->reports->has_gaps && !t->is_recorded, is_last, err));
    size_t count = s->inventory.blocks.count;
    if (count > MAX_BLOCKS) return error_no_memory(err);
    TRY(snapshot_reserve_order(s, err));
    return array_reserve(&s->findings.verdicts, count, err);
}

static int begin(struct taker *t, const Heapwire__SnapshotBegin *given, struct heapwire_error *err)
{
    taker_drop_current(t);
    char pools[2 * POOL_LIST_BYTES];
    snprintf(pools, sizeof pools, "%s\n%s", t->pools, t->current_pools);

    struct recorder *r = &t->model->recorder;
    struct open_snapshot *s = t->current = calloc(1, sizeof *s);
    t->begun_ms = clock_now_ms();
    /* A want of memory for the large copies costs the snapshot, and not the session. */
    if (!s || is_sampled(t) || take_inventory(t, s, pools, given->cause == CAUSE(EXIT), err) < 0) {
        taker_drop_current(t);
        Heapwire__SnapshotBlocks refusal = HEAPWIRE__SNAPSHOT_BLOCKS__INIT;
        refusal.id = given->id;
        refusal.refused = true;
        send_blocks(t, &refusal);
        return 0;
    }
    s->id = given->id;
    s->number = t->count + 1;
    s->moment = recorder_now(r, time_of(t, given));
    s->recorder = r;
    s->judges_heap = t->kinds & HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP;
    s->lacks_blocks = why_blocks_are_unknown(t) != NULL;
    s->has_other_malloc = t->has_other_malloc;
    s->callers = (struct callers){.store = r->store, .resolver = t->resolver};
    TRY(inventory_take_mappings(&s->inventory, t->model, t->has_other_malloc ? &s->callers : NULL, err));
    if (!t->is_recorded) send_batch(t);
    return 0;
}

static void describe_doubts(const struct taker *t, const Heapwire__SnapshotEnd *end, const char *agents_doubt,
                            char text[PROBLEM_BYTES])
{
    const struct open_snapshot *s = t->current;
    const char *unknown = s->lacks_blocks ? why_blocks_are_unknown(t) : NULL;
    if (!unknown && s->has_other_malloc && !(t->kinds & HEAPWIRE__CAPTURE_KIND__CAPTURE_VIRTUAL))
        unknown = "the allocator's own mappings are not recorded";
    if (!unknown && *agents_doubt) unknown = agents_doubt;
    int length = 0;
    *text = '\0';
    if (unknown && (s->judges_heap || s->inventory.has_pools))
        length = snprintf(text, PROBLEM_BYTES,
                          SNAPSHOT_MAY_MISS_LEAKS ", because %s: all unknown memory counts as a root", unknown);
    char size[UNITS_TEXT_BYTES];
    if (end->unread_bytes && s->lost_count)
        snprintf(text + length, (size_t)(PROBLEM_BYTES - length),
                 "%sthe title had %s of its memory unreadable, and " SNAPSHOT_MAY_INVENT_LEAKS, length ? "; " : "",
                 units_format_size(size, end->unread_bytes));
}

static const char *cause_name(const Heapwire__SnapshotBegin *begin)
{
    return begin->cause == CAUSE(EXIT) ? "exit" : begin->cause == CAUSE(TITLE) ? "title" : "command";
}

static int save(struct taker *t, const Heapwire__SnapshotEnd *end, uint64_t pause_ns, struct heapwire_error *err)
{
    struct open_snapshot *s = t->current;
    if (!s || s->id != end->begin->id || s->findings.verdicts.count != s->inventory.blocks.count)
        return error_set(err, HEAPWIRE_EPROTO, "a snapshot has ended without a verdict on each of its blocks");
    for (const struct found_root *root = s->findings.roots.items; root < array_end(&s->findings.roots); root++)
        TRY(callers_check_module(&s->callers, root->module, err));
    TRY(snapshot_check_chains(s, err));
    TRY(snapshot_save_regions(s, err));
    TRY(snapshot_save_roots(s, err));
    TRY(snapshot_save_verdicts(s, err));
    char problem[PROBLEM_BYTES];
    char *doubt = title_text((ProtobufCBinaryData){strnlen(end->doubt, MAX_REASON_BYTES), (uint8_t *)end->doubt});
    if (!doubt) return error_no_memory(err);
    describe_doubts(t, end, doubt, problem);
    free(doubt);
    t->count++;
    return store_run(s->recorder->store, STMT_INSERT_SNAPSHOT, err,
                     VALUES(value_number(s->number), value_number(s->moment.time_ns), value_number(s->moment.position),
                            value_number(s->moment.next_id), value_number(pause_ns), value_text(cause_name(end->begin)),
                            value_number(end->resident_bytes), value_text(*problem ? problem : NULL)));
}

static bool has_pool(const struct taker *t, const char *name, size_t length)
{
    const struct recorder *r = &t->model->recorder;
    for (size_t i = 0; i < r->allocators.count; i++)
        if (inventory_names_pool(name, length, &r->allocators.items[i].row)) return true;
    return false;
}

static int warn_of_missing_pools(struct taker *t, struct heapwire_error *err)
{
    for (struct pool_list_reader list = pool_list_read(t->pools); pool_list_next(&list);) {
        if (has_pool(t, list.pool, list.length)) continue;
        char text[PROBLEM_BYTES];
        snprintf(text, sizeof text, "--scan-pool '%.*s' names no custom allocator of this session",
                 (int)min_u64(list.length, POOL_LIST_MAX_NAME_BYTES), list.pool);
        TRY(reports_add_notice(t->reports, (ProtobufCBinaryData){strlen(text), (uint8_t *)text}, false,
                               t->model->recorder.store, err));
    }
    return 0;
}

/* The capture's clock stands still for the last snapshot, so nothing has waited for that. */
static int note_pause(struct taker *t, const Heapwire__SnapshotBegin *begin, uint64_t pause_ns,
                      struct heapwire_error *err)
{
    uint64_t time_ns = time_of(t, begin);
    reports_note_time(t->reports, time_ns);
    if (begin->cause == CAUSE(EXIT)) return warn_of_missing_pools(t, err);
    t->model->counts.wait_ns += pause_ns;
    uint64_t from_ns = time_ns - min_u64(time_ns, min_u64(begin->lead_ns, pause_ns));
    reports_note_time(t->reports, from_ns + pause_ns);
    return store_run(t->model->recorder.store, STMT_INSERT_WAIT, err,
                     VALUES(value_number(from_ns), value_number(from_ns + pause_ns), value_number(0)));
}

static int finish(struct taker *t, const Heapwire__SnapshotEnd *end, struct heapwire_error *err)
{
    if (!end->begin) return error_set(err, HEAPWIRE_EPROTO, "a snapshot's end does not say which it is");
    uint64_t pause_ns = min_u64(end->pause_ns, MAX_TIME_NS);
    struct snapshot_outcome outcome = {.command = end->begin->command};
    char *failure = title_string(is_sampled(t) ? SAMPLED : end->failure);
    if (!failure) return error_no_memory(err);
    int rc = !*failure ? save(t, end, pause_ns, err)
                       : store_run(t->model->recorder.store, STMT_INSERT_FAILED_SNAPSHOT, err,
                                   VALUES(value_number(time_of(t, end->begin)), value_number(pause_ns),
                                          value_text(cause_name(end->begin)), value_text(failure)));
    outcome.number = *failure ? 0 : t->count;
    (void)error_set(&outcome.reason, HEAPWIRE_EFAILED, "no snapshot was taken, because %s", failure);
    free(failure);
    taker_drop_current(t);
    if (rc == 0 && outcome.command) t->outcome = outcome;
    return rc < 0 ? rc : note_pause(t, end->begin, pause_ns, err);
}

/* Its agent has judged the blocks of a list of its own, and has not heard that the collector could take none. */
static int apply_recorded(struct taker *t, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    struct open_snapshot *s = t->current;
    if (message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_END) {
        Heapwire__SnapshotEnd end = *message->snapshot_end;
        if (s) own_list_judge(&s->own_list, &end);
        if (!s && !*end.failure) end.failure = "the collector had no memory left for it";
        return finish(t, &end, err);
    }
    if (!s || s->own_list.failure) return 0;
    if (message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_OWN_BLOCKS) {
        TRY(own_list_add(&s->own_list, message->own_blocks, &s->inventory, s->recorder, s->lacks_blocks, err));
        return snapshot_reserve_order(s, err);
    }
    if (message->message_case != HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_PART || !s->own_list.is_whole) return 0;
    return findings_add(&s->findings, message->snapshot_part, s->inventory.blocks.count, err);
}

/* The two lists are nearly always the same. They differ if memory ran out, or a pool's spare memory was forgotten in
 * another order. */
static int apply_after_reopening(struct taker *t, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    struct open_snapshot *s = t->current;
    if (message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_PART) {
        int rc = s ? findings_add(&s->findings, message->snapshot_part, s->inventory.blocks.count, err) : 0;
        if (rc != HEAPWIRE_EPROTO) return rc;
        taker_drop_current(t);
        return 0;
    }
    Heapwire__SnapshotEnd end = *message->snapshot_end;
    if (!*end.failure && (!s || s->findings.verdicts.count != s->inventory.blocks.count))
        end.failure = "the collector that took the session over had another list of blocks";
    t->may_misfit = false;
    return finish(t, &end, err);
}

static void choose_pools(struct taker *t, const Heapwire__SnapshotBegin *given)
{
    snprintf(t->current_pools, sizeof t->current_pools, "%s", given->command ? t->commanded_pools : "");
    if (given->command == t->last_command) *t->commanded_pools = '\0';
}

int taker_apply(struct taker *t, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    struct open_snapshot *s = t->current;
    if (t->is_recorded && message->message_case != HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_BEGIN)
        return apply_recorded(t, message, err);
    if (t->may_misfit && (message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_PART ||
                          message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_END))
        return apply_after_reopening(t, message, err);
    switch (message->message_case) {
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_BEGIN:
        choose_pools(t, message->snapshot_begin);
        return begin(t, message->snapshot_begin, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_END: return finish(t, message->snapshot_end, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_MORE_BLOCKS:
        if (s && s->id == message->more_blocks) send_batch(t);
        return 0;
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_OWN_BLOCKS:
        return error_set(err, HEAPWIRE_EPROTO, "only a recording has a list of blocks of its own");
    default:
        if (is_sampled(t)) return 0;
        if (!s) return error_set(err, HEAPWIRE_EPROTO, "a part of a snapshot came before its beginning");
        return findings_add(&s->findings, message->snapshot_part, s->inventory.blocks.count, err);
    }
}

int taker_prepare_order(struct taker *t, const Heapwire__SnapshotQuery *query, uint32_t *command,
                        struct heapwire_error *err)
{
    if (is_sampled(t)) return error_set(err, HEAPWIRE_EFAILED, "no snapshot was taken, because %s", SAMPLED);
    if (t->is_recorded) return error_set(err, HEAPWIRE_EFAILED, "the session is being imported, and has no title");
    if (!t->agent_takes_them)
        return error_set(err, HEAPWIRE_EFAILED, "the title's agent is too old to take a snapshot: update the kit");
    char pools[POOL_LIST_BYTES];
    memcpy(pools, t->commanded_pools, sizeof pools);
    for (size_t i = 0; i < query->n_scan_pools; i++) {
        const char *name = query->scan_pools[i], *objection = pool_list_add(pools, name, strlen(name));
        if (objection) return error_set(err, HEAPWIRE_EINVALID, "cannot scan the pool '%.255s': %s", name, objection);
        if (!has_pool(t, name, strlen(name)))
            return error_set(err, HEAPWIRE_ENOTFOUND,
                             "the session has no custom allocator '%s': 'heapwire info' lists them", name);
    }
    memcpy(t->commanded_pools, pools, sizeof pools);
    *command = ++t->last_command;
    return 0;
}

void taker_send_order(const struct taker *t, uint32_t command)
{
    Heapwire__AgentCommand order = HEAPWIRE__AGENT_COMMAND__INIT;
    order.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_TAKE_SNAPSHOT;
    order.take_snapshot = command;
    if (t->command) t->command(t->command_context, &order);
}

void taker_pass(struct taker *t, struct state_stream *s)
{
    STATE_PASS(s, t->has_other_malloc);
    STATE_PASS(s, t->count);
    STATE_PASS(s, t->last_command);
    state_text(s, t->commanded_pools, sizeof t->commanded_pools);
    state_text(s, t->current_pools, sizeof t->current_pools);
}

int taker_replay(struct taker *t, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    bool begins = message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_SNAPSHOT_BEGIN;
    return begins ? begin(t, message->snapshot_begin, err) : taker_apply(t, message, err);
}
