#include "server/query/engine/exactness.h"

#include "proto/base/units.h"

int query_need_exact_session(struct query *q, const char *what)
{
    char size[UNITS_TEXT_BYTES];
    if (!q->view->session.sample_bytes) return 0;
    return error_set(q->err, HEAPWIRE_ENOTFOUND,
                     "the heap was sampled once in %s, and a sample cannot tell %s: record without --sample",
                     units_format_size(size, q->view->session.sample_bytes), what);
}

int query_need_exact_allocators(struct query *q, const char *what)
{
    struct view *v = q->view;
    bool has_sample = false, has_pool = false;
    for (uint32_t id = 0; id < v->allocators.count; id++) {
        if (!q->selection.allocators[id]) continue;
        has_sample |= view_interval(v, id) != 0;
        has_pool |= v->allocators.items[id].kind == ALLOCATOR_CUSTOM;
    }
    if (!has_sample) return 0;
    if (!has_pool || q->selection.names_allocators) return query_need_exact_session(q, what);
    for (uint32_t id = 0; id < v->allocators.count; id++)
        if (view_interval(v, id)) q->selection.allocators[id] = false;
    return view_warn(v, q->err, "the heap is left out, because a sample cannot tell %s", what);
}
