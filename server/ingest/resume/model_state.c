#include "server/ingest/resume/model_state.h"

static void pass_end(struct recorder *r, struct state_stream *s)
{
    struct moment end = recorder_now(r, 0);
    uint64_t block_count = state_number(s, r->block_number + (r->block.record_count != 0));
    STATE_PASS(s, end.position);
    end.next_id = state_bounded(s, end.next_id, (uint64_t)1 << HEAP_ID_BITS);
    if (!s->reads || !state_check(s, end.next_id)) return;
    r->block_number = block_count;
    r->block_start = r->saved_position = end.position;
    r->block.next_id = end.next_id;
    block_writer_start_next(&r->block);
    store_select_number(r->store, STMT_LAST_CHUNK_POSITION, &r->checkpoint_position, &s->failure,
                        VALUES(value_number(LIST_CHECKPOINTS)));
}

static void pass_counts(struct counts *n, struct state_stream *s)
{
    STATE_PASS(s, n->events);
    STATE_PASS(s, n->unmatched_frees);
    STATE_PASS(s, n->superseded);
    STATE_PASS(s, n->custom_superseded);
    STATE_PASS(s, n->late_frees);
    STATE_PASS(s, n->frames);
    STATE_PASS(s, n->wait_ns);
    STATE_PASS(s, n->ambiguous_frees);
    STATE_PASS(s, n->unknown_events);
}

static void pass_reallocs(struct reallocs *r, struct state_stream *s)
{
    uint64_t count = state_number(s, r->pending.count);
    for (size_t i = 0; i < count && state_is_sound(s); i++) {
        if (s->reads && array_push(&r->pending, &s->failure, (struct pending_realloc){0}) < 0) return;
        struct pending_realloc *p = &r->pending.items[i];
        STATE_PASS(s, p->freed.id);
        STATE_PASS(s, p->freed.address);
        STATE_PASS(s, p->freed.size_bytes);
        STATE_PASS(s, p->freed.thread);
        STATE_PASS(s, p->freed.pool);
        STATE_PASS(s, p->next_address);
    }
}

static void pass_pool(struct pool *pool, struct state_stream *s)
{
    STATE_PASS(s, pool->frees_parts);
    STATE_PASS(s, pool->superseding_thread);
    STATE_PASS(s, pool->guess_count);
    stand_ins_pass(&pool->stand_ins, s);
    arenas_pass_freed(&pool->arenas, s);
}

void model_state_pass(struct model *m, struct state_stream *s)
{
    struct recorder *r = &m->recorder;
    pass_end(r, s);
    pass_reallocs(&r->reallocs, s);
    STATE_PASS(s, m->now_ns);
    pass_counts(&m->counts, s);
    failures_pass(&m->failures, s);
    unmatched_pass(&m->unmatched, s);
    arenas_pass_freed(&m->heap_arenas, s);
    superseded_pass(&m->superseded, m->now_ns, r->sites.count, s);
    page_state_pass(&m->pages, s);

    /* These three grow together, from the first custom allocator on. */
    size_t pool_count = m->unmatched.custom.count;
    if (s->reads &&
        (!state_check(s, pool_count <= r->allocators.count) || array_extend(&m->pools, pool_count, &s->failure) < 0 ||
         (pool_count > m->spans.count && array_extend(&m->spans, pool_count, &s->failure) < 0)))
        return;
    for (size_t i = 0; i < m->pools.count; i++) pass_pool(&m->pools.items[i], s);
    for (size_t i = 0; i < m->spans.count; i++) spans_pass_splits(&m->spans.items[i], r->sites.count, s);
}
