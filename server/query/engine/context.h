/* context.h: what every query works with: the view, the selection as resolved in it, and memory that dies with it. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_CONTEXT_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_CONTEXT_H

#include "server/query/view/view.h"

struct bounds {
    uint64_t min, max;
};

static inline bool bounds_hold(struct bounds b, uint64_t value)
{
    return value >= b.min && value <= b.max;
}

struct selection {
    struct cut from, to; /* In order, and both at or before the horizon. */
    struct cut horizon;  /* Where the capture is taken to end. */
    bool *allocators;    /* By id. Choosing `heap` chooses each Windows heap too. */
    bool names_allocators;
    bool *stacks; /* By node. NULL if there is no filter. */
    bool *tags;   /* By id. NULL if none is named. */

    /* These cannot be answered from totals. */
    bool needs_scan, by_freed, by_lifetime;
    struct cut freed_from, freed_to;
    struct bounds lifetime_ns, size_bytes;
    struct map threads, user_data; /* Empty: any. */
};

/* A zeroed one with view and err set is ready. */
struct query {
    struct view *view;
    const struct query_sink *sink; /* May be NULL. */
    struct heapwire_error *err;
    struct selection selection;
    struct arena arena;
};

/* Resolves the selection, which may be NULL, and loads the view's contents. */
int query_select(struct query *q, const Heapwire__Selection *given);
void query_free(struct query *q);

/* Sets the flags, which are by id, of the allocators that an entry of Selection.allocators names. */
int query_find_allocators(struct query *q, const char *text, bool *chosen);

/* Reports progress, and fails if the query is to stop. */
int query_progress(struct query *q, const char *activity, uint64_t done, uint64_t total);

/* In moments.c. Finds a time as users write it. `peak` is that of the selected allocator, so select those first. */
int query_find_moment(struct query *q, const char *text, struct cut *out);
int query_find_time(struct query *q, uint64_t time_ns, struct cut *out); /* Before the first record at or after it. */
int query_check_cut(struct query *q, struct cut cut);                    /* Fails if it fits none of the blocks. */
/* As query_find_time(), within the block just read with its times. */
struct cut query_find_in_block(const struct view *v, size_t block, uint64_t time_ns);

/* From a row that starts with time_ns, position and next_id. */
static inline struct cut cursor_cut(struct cursor *c)
{
    return (struct cut){cursor_number(c, 1), cursor_number(c, 2), cursor_number(c, 0)};
}

static inline bool cut_is_before(struct cut a, struct cut b)
{
    return a.position != b.position ? a.position < b.position : a.time_ns < b.time_ns;
}

/* In filter.c. Sets selection.stacks. */
int query_filter_stacks(struct query *q, const char *text);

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

/* The filters on thread, size and user data. The record has BLOCK_WANT_REST. */
static inline bool query_selects_record(const struct query *q, const struct record *r)
{
    const struct selection *s = &q->selection;
    const struct view *v = q->view;
    if (!bounds_hold(s->size_bytes, r->size_bytes) || (s->threads.count && !map_get(&s->threads, r->thread)))
        return false;
    if (!s->user_data.count) return true;
    return v->allocators.items[v->sites.items[r->site].allocator].kind == ALLOCATOR_CUSTOM &&
           map_get(&s->user_data, r->detail);
}

/* The blocks that hold the positions [from, to), as [first, end). */
struct block_span {
    size_t first, end;
};

static inline struct block_span blocks_between(uint64_t from, uint64_t to)
{
    size_t first = from >> BLOCK_SHIFT;
    return (struct block_span){first, from < to ? ((to - 1) >> BLOCK_SHIFT) + 1 : first};
}

/* The records of the block just read that lie at the positions [from, to). */
struct record_span {
    const struct record *next, *end;
};

static inline struct record_span records_between(const struct view *v, size_t block, uint64_t from, uint64_t to)
{
    uint64_t start = view_block_start(block), end = start + v->blocks.items[block].info.record_count;
    from = from < start ? start : from > end ? end : from;
    to = to < from ? from : to > end ? end : to;
    return (struct record_span){v->reader.records + (from - start), v->reader.records + (to - start)};
}

#endif
