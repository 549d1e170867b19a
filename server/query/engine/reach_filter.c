#include "server/query/engine/reach_filter.h"

#include "server/query/engine/snapshot.h"

struct chooser {
    struct query *q;
    bool wants_lost;
    size_t block; /* Of the last one chosen. */
};

static int choose(void *chooser, const struct verdict *verdict)
{
    struct chooser *c = chooser;
    const struct view *v = c->q->view;
    struct selection *s = &c->q->selection;
    uint32_t allocator = v->sites.items[verdict->site].allocator;
    if (verdict_is_lost(verdict) != c->wants_lost || !s->allocators[allocator]) return 0;
    while (blocks_first_id(&v->blocks, c->block + 1) <= verdict->id) c->block++;
    s->reach.blocks[c->block] = true;
    s->reach.has_pools |= v->allocators.items[allocator].kind == ALLOCATOR_CUSTOM;
    return id_set_add(&s->reach.ids, verdict->id, c->q->err);
}

int query_filter_reach(struct query *q, Heapwire__Selection__Reach wanted)
{
    const struct view *v = q->view;
    struct selection *s = &q->selection;
    struct chooser c = {.q = q, .wants_lost = wanted == HEAPWIRE__SELECTION__REACH__REACH_LOST};
    if (!c.wants_lost && wanted != HEAPWIRE__SELECTION__REACH__REACH_KEPT)
        return error_set(q->err, HEAPWIRE_EUNSUPPORTED, "this collector does not know the reach %d", (int)wanted);

    struct snapshot *snapshot;
    TRY(query_use_snapshot(q, s->at_snapshot ? s->at_snapshot : v->snapshots.count, &snapshot));
    TRY(query_warn_of_unjudged(q, snapshot));
    /* A row of zeros would say that nothing is lost there. */
    for (size_t id = 0; id < v->allocators.count && !s->names_allocators; id++)
        s->allocators[id] = snapshot->judged[id];

    TRY(arena_new(&q->arena, s->reach.blocks, v->blocks.count, q->err));
    s->reach.snapshot = snapshot;
    s->reach.is_alone = !s->needs_scan;
    s->needs_scan = true;
    return query_visit_verdicts(q, snapshot, 1, UINT64_MAX, choose, &c);
}
