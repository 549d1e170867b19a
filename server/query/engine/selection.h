/* selection.h: resolves a request's selection in one session, and tells what it selects. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_SELECTION_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_SELECTION_H

#include "server/query/engine/context.h"

/* Resolves the selection, which may be NULL, and loads the view's contents. */
int query_select(struct query *q, const Heapwire__Selection *given);

/* All but the site's allocator. */
static inline bool query_selects_stack_and_tag(const struct query *q, struct site site)
{
    const struct selection *s = &q->selection;
    return (!s->stacks || s->stacks[site.stack]) && (!s->tags || s->tags[site.tag]);
}

static inline bool query_selects_site(const struct query *q, uint32_t index)
{
    struct site site = q->view->sites.items[index];
    return q->selection.allocators[site.allocator] && query_selects_stack_and_tag(q, site);
}

/* Whether the selection leaves out anything of the allocators that it has, but by its range. */
static inline bool query_has_filters(const struct query *q)
{
    const struct view *v = q->view;
    bool is_filtered = q->selection.needs_scan;
    for (uint32_t site = 0; site < v->sites.count && !is_filtered; site++)
        is_filtered = q->selection.allocators[v->sites.items[site].allocator] && !query_selects_site(q, site);
    return is_filtered;
}

/* The filter on what is lost or kept. */
static inline bool query_selects_id(const struct query *q, uint64_t id)
{
    const struct reach *r = &q->selection.reach;
    return !r->snapshot || id_set_has(&r->ids, id);
}

/* False if that filter leaves none of the allocations that were made in the block. */
static inline bool query_may_select_in_block(const struct query *q, size_t block)
{
    return !q->selection.reach.snapshot || q->selection.reach.blocks[block];
}

/* No free before this position takes from an allocation that passes that filter. */
static inline uint64_t query_first_free_position(const struct query *q)
{
    const struct reach *r = &q->selection.reach;
    return r->snapshot && !r->has_pools ? r->snapshot->at.position : 0;
}

/* That filter, and those on thread, size and user data. The record has BLOCK_WANT_REST. */
static inline bool query_selects_record(const struct query *q, const struct record *r)
{
    const struct selection *s = &q->selection;
    const struct view *v = q->view;
    if (!query_selects_id(q, r->id)) return false;
    if (!bounds_hold(s->size_bytes, r->size_bytes) || (s->threads.count && !map_get(&s->threads, r->thread)))
        return false;
    if (!s->user_data.count) return true;
    return v->allocators.items[v->sites.items[r->site].allocator].kind == ALLOCATOR_CUSTOM &&
           map_get(&s->user_data, r->detail);
}

#endif
