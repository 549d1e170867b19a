#include "server/ingest/model/spans.h"

#include "proto/base/numbers.h"

static struct split *split_at(const struct spans *s, uint32_t number)
{
    return &s->splits.items[number - 1];
}

static uint32_t find_split(const struct spans *s, uint64_t address, uint64_t id)
{
    uint32_t number = (uint32_t)map_get(&s->newest_split, address);
    while (number && split_at(s, number)->span.ref.id != id) number = split_at(s, number)->older;
    return number;
}

static struct span span_of(const struct spans *s, const struct range *range)
{
    if (range->split) return split_at(s, range->split)->span;
    return (struct span){{range->id, range->site}, range->start, range->end, range->end - range->start};
}

static int add_split(struct spans *s, const struct span *span, uint32_t *number, struct heapwire_error *err)
{
    if (!s->unused_split) {
        TRY(array_push(&s->splits, err, (struct split){0}));
        s->unused_split = (uint32_t)s->splits.count;
    }
    *number = s->unused_split;
    struct split *split = split_at(s, *number);
    s->unused_split = split->older;
    *split = (struct split){.span = *span, .left_bytes = span->size_bytes};

    uint32_t newest = (uint32_t)map_get(&s->newest_split, span->address), *link = &newest;
    while (*link && split_at(s, *link)->span.ref.id > span->ref.id) link = &split_at(s, *link)->older;
    split->older = *link;
    *link = *number;
    return map_put(&s->newest_split, span->address, newest, err);
}

static int remove_split(struct spans *s, uint32_t number, struct heapwire_error *err)
{
    struct split *split = split_at(s, number);
    uint64_t address = split->span.address;
    uint32_t newest = (uint32_t)map_get(&s->newest_split, address), *link = &newest;
    while (*link != number) link = &split_at(s, *link)->older;
    *link = split->older;
    *split = (struct split){.older = s->unused_split};
    s->unused_split = number;
    if (newest) return map_put(&s->newest_split, address, newest, err);
    map_remove(&s->newest_split, address);
    return 0;
}

int spans_add(struct spans *s, const struct span *span, const struct range *ranges, size_t range_count,
              struct heapwire_error *err)
{
    uint32_t split = 0;
    if (range_count != 1) TRY(add_split(s, span, &split, err));
    for (size_t i = 0; i < range_count; i++)
        TRY(range_map_insert(&s->ranges,
                             (struct range){ranges[i].start, ranges[i].end, span->ref.id, span->ref.site, split}, err));
    return 0;
}

/* Takes [start, end) out of the range that was just found. */
static int take_found(struct spans *s, const struct range *found, uint64_t start, uint64_t end, struct taken_list *out,
                      struct heapwire_error *err)
{
    struct span span = span_of(s, found);
    uint32_t number = found->split;
    if (!number && end - start < span.size_bytes) {
        TRY(add_split(s, &span, &number, err));
        range_map_set_found_split(&s->ranges, number);
    }
    TRY(range_map_clear_found(&s->ranges, start, end, err));
    if (!number) return array_push(out, err, (struct taken){span, start, end - start, false});

    struct split *split = split_at(s, number);
    if (split->taken_index >= out->count || out->items[split->taken_index].from.ref.id != span.ref.id) {
        split->taken_index = (uint32_t)out->count;
        TRY(array_push(out, err, (struct taken){.from = span, .address = start}));
    }
    struct taken *taken = &out->items[split->taken_index];
    taken->size_bytes += end - start;
    split->left_bytes -= end - start;
    taken->leaves = split->left_bytes > 0;
    return taken->leaves ? 0 : remove_split(s, number, err);
}

/* An only_id of 0 takes from every allocation. */
static int take(struct spans *s, uint64_t start, uint64_t end, uint64_t only_id, struct taken_list *out,
                struct heapwire_error *err)
{
    for (const struct range *found; (found = range_map_find(&s->ranges, start, end));) {
        uint64_t from = max_u64(start, found->start);
        start = min_u64(end, found->end);
        if (!only_id || found->id == only_id) TRY(take_found(s, found, from, start, out, err));
    }
    return 0;
}

int spans_take_range(struct spans *s, uint64_t start, uint64_t end, struct taken_list *out, struct heapwire_error *err)
{
    out->count = 0;
    return take(s, start, end, 0, out, err);
}

int spans_take_more(struct spans *s, uint64_t start, uint64_t end, struct taken_list *out, struct heapwire_error *err)
{
    return take(s, start, end, 0, out, err);
}

int spans_take_rest(struct spans *s, const struct span *span, struct taken_list *out, struct heapwire_error *err)
{
    out->count = 0;
    if (span->size_bytes) return take(s, span->address, span->end, span->ref.id, out, err);
    uint32_t number = find_split(s, span->address, span->ref.id);
    if (!number) return 0;
    TRY(array_push(out, err, (struct taken){.from = *span, .address = span->address}));
    return remove_split(s, number, err);
}

int spans_take_all(struct spans *s, struct taken_list *out, struct heapwire_error *err)
{
    out->count = 0;
    for (size_t i = 0; i < s->splits.count; i++) {
        struct split *split = &s->splits.items[i];
        split->taken_index = 0;
        if (split->span.ref.id && !split->span.size_bytes)
            TRY(array_push(out, err, (struct taken){.from = split->span, .address = split->span.address}));
    }
    RANGE_MAP_FOR_EACH (range, &s->ranges) {
        struct split *split = range->split ? split_at(s, range->split) : NULL;
        if (split && split->taken_index++) continue;
        uint64_t size_bytes = split ? split->left_bytes : range->end - range->start;
        TRY(array_push(out, err, (struct taken){span_of(s, range), range->start, size_bytes, false}));
    }
    spans_free(s);
    return 0;
}

bool spans_newest_at(struct spans *s, uint64_t address, struct span *out)
{
    uint32_t number = (uint32_t)map_get(&s->newest_split, address);
    *out = number ? split_at(s, number)->span : (struct span){0};
    const struct range *found = range_map_find(&s->ranges, address, address + 1);
    if (found && !found->split && found->start == address && found->id > out->ref.id) *out = span_of(s, found);
    return out->ref.id != 0;
}

void spans_visit(const struct spans *s, live_block_fn *visit, void *context)
{
    RANGE_MAP_FOR_EACH (range, &s->ranges)
        if (!range->split)
            visit(context, (struct live_block){range->id, range->start, range->end - range->start, range->site});
    spans_visit_splits(s, visit, context);
}

void spans_visit_splits(const struct spans *s, live_block_fn *visit, void *context)
{
    for (size_t i = 0; i < s->splits.count; i++) {
        const struct split *split = &s->splits.items[i];
        struct allocation_ref ref = split->span.ref;
        if (ref.id) visit(context, (struct live_block){ref.id, split->span.address, split->left_bytes, ref.site});
    }
}

static void span_pass(struct span *span, size_t site_count, struct state_stream *state)
{
    STATE_PASS(state, span->ref.id);
    span->ref.site = (uint32_t)state_bounded(state, span->ref.site, site_count - 1);
    STATE_PASS(state, span->address);
    span->end = span->address + state_bounded(state, span->end - span->address, UINT64_MAX - span->address);
    STATE_PASS(state, span->size_bytes);
}

/* A split has its span, the bytes that are left, and the ranges that make those up. */
static void write_split(struct spans *s, uint32_t number, struct state_stream *state)
{
    struct split *split = split_at(s, number);
    span_pass(&split->span, SIZE_MAX, state);
    uint64_t left_bytes = state_number(state, split->left_bytes), last_end = split->span.address;
    const struct range *found;
    for (uint64_t start = last_end; left_bytes && (found = range_map_find(&s->ranges, start, split->span.end));) {
        start = found->end;
        if (found->split != number) continue;
        range_pass(&(struct range){.start = found->start, .end = found->end}, &last_end, state);
        left_bytes -= found->end - found->start;
    }
}

static void read_split(struct spans *s, size_t site_count, struct state_stream *state)
{
    struct span span = {0};
    uint32_t number;
    span_pass(&span, site_count, state);
    if (!state_check(state, span.ref.id) || add_split(s, &span, &number, &state->failure) < 0) return;
    uint64_t left_bytes = split_at(s, number)->left_bytes = state_number(state, 0), last_end = span.address;
    while (left_bytes) {
        struct range range = {0};
        range_pass(&range, &last_end, state);
        bool fits = range.start < range.end && range.end <= span.end && range.end - range.start <= left_bytes;
        if (!state_check(state, fits && !range_map_find(&s->ranges, range.start, range.end))) return;
        left_bytes -= range.end - range.start;
        range_map_insert(&s->ranges, (struct range){range.start, range.end, span.ref.id, span.ref.site, number},
                         &state->failure);
    }
}

void spans_pass_splits(struct spans *s, size_t site_count, struct state_stream *state)
{
    uint64_t count = 0;
    for (size_t i = 0; i < s->splits.count; i++) count += s->splits.items[i].span.ref.id != 0;
    STATE_PASS(state, count);
    for (uint32_t number = 1; number <= s->splits.count; number++)
        if (split_at(s, number)->span.ref.id) write_split(s, number, state);
    while (state->reads && count-- && state_is_sound(state)) read_split(s, site_count, state);
}

const struct span *spans_find_split(const struct spans *s, uint64_t address, uint64_t id)
{
    uint32_t number = find_split(s, address, id);
    return number ? &split_at(s, number)->span : NULL;
}

void spans_free(struct spans *s)
{
    range_map_free(&s->ranges);
    free(s->splits.items);
    map_free(&s->newest_split);
    *s = (struct spans){0};
}

void taken_record(const struct taken_list *list, struct recorder *r, const struct origin *o, uint32_t allocator,
                  unsigned kind, uint64_t detail)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct taken *t = &list->items[i];
        unsigned how = (t->size_bytes < t->from.size_bytes ? RECORD_PART : 0) | (t->leaves ? RECORD_LEAVES : 0);
        recorder_release(r, o, allocator, t->from.ref, kind | how, t->address, t->size_bytes, detail);
    }
}
