/* The tables `allocations` and `frees`, which decode only the blocks that their conditions leave. */
#include <stddef.h>

#include "proto/base/numbers.h"
#include "proto/base/search.h"
#include "server/sql/tables/table.h"

enum row_list { ROWS_ALLOCATIONS, ROWS_FREES, ROWS_FREES_BY_ID };
enum { ANY_ALLOCATOR = MAX_ALLOCATORS };

struct event_cursor {
    struct table_cursor base;
    struct conditions conditions;
    uint32_t allocator;
    enum row_list list;
    struct block_list listed; /* For ROWS_FREES_BY_ID, where blocks_left counts in this. */
    struct block_span blocks_left, rows_left;
    size_t block, record; /* Of the current row. */
    struct source_block *held;
};

static const struct view *view_of(const struct event_cursor *c)
{
    return c->base.source->q->view;
}

static int hold(struct event_cursor *c, unsigned parts)
{
    return source_hold_block(c->base.source, c->block, parts | (c->list == ROWS_FREES_BY_ID ? SOURCE_FREES_BY_ID : 0),
                             &c->held);
}

static size_t take(struct block_span *span, bool from_end)
{
    return from_end ? --span->end : span->first++;
}

/* A Windows heap counts as `heap`, so that one query serves on every platform. */
static uint32_t allocator_of(const struct view *v, const struct record *r)
{
    return allocators_whole(&v->allocators, v->sites.items[r->site].allocator);
}

static struct block_span blocks_in_time(const struct view *v, struct bounds time_ns)
{
    struct block_span span;
    SEARCH(span.first, v->blocks.count, v->blocks.items[span.first].info.last_ns < time_ns.min);
    SEARCH(span.end, v->blocks.count, v->blocks.items[span.end].info.first_ns <= time_ns.max);
    return span;
}

/* Returns whether any allocation has an id within the conditions. */
static bool begin(struct event_cursor *c, const struct conditions *conditions, enum row_list list)
{
    c->conditions = *conditions;
    c->list = list;
    c->allocator = ANY_ALLOCATOR;
    c->blocks_left = c->rows_left = (struct block_span){0, 0};
    struct bounds *id = &c->conditions.id;
    *id = (struct bounds){max_u64(id->min, 1), min_u64(id->max, view_of(c)->blocks.end.next_id - 1)};
    return id->min <= id->max;
}

static int start_allocations(struct table_cursor *base, const struct conditions *conditions)
{
    struct event_cursor *c = (struct event_cursor *)base;
    const struct view *v = view_of(c);
    if (!begin(c, conditions, ROWS_ALLOCATIONS)) return 0;
    if (conditions->allocator) {
        for (c->allocator = 0; strcmp(v->allocators.items[c->allocator].text, conditions->allocator) != 0;)
            if (++c->allocator == v->allocators.count) return 0;
    }
    struct block_span in_time = blocks_in_time(v, conditions->time_ns);
    c->blocks_left = (struct block_span){max_u64(in_time.first, blocks_find_id(&v->blocks, c->conditions.id.min)),
                                         min_u64(in_time.end, blocks_find_id(&v->blocks, c->conditions.id.max) + 1)};
    return conditions->unfreed_only ? source_need_unfreed(base->source) : 0;
}

static int refuse_frees(const struct event_cursor *c)
{
    return view_refuse_folded(view_of(c), "its early frees (add a least time_ns)", c->base.source->q->err);
}

static int start_frees(struct table_cursor *base, const struct conditions *conditions)
{
    struct event_cursor *c = (struct event_cursor *)base;
    if (!begin(c, conditions, conditions->has_id ? ROWS_FREES_BY_ID : ROWS_FREES)) return 0;
    const struct view *v = view_of(c);
    struct block_span in_time = blocks_in_time(v, conditions->time_ns);
    if (!conditions->has_id) {
        c->blocks_left = in_time;
        return 0;
    }
    if (in_time.first < v->folded.block_count && c->conditions.id.min < v->facts.window.start.next_id)
        return refuse_frees(c);
    TRY(source_find_frees(base->source, c->conditions.id.min, c->conditions.id.max + 1, &c->listed));
    c->blocks_left.end = c->listed.count;
    return 0;
}

static bool may_have_rows(const struct event_cursor *c)
{
    const struct view *v = view_of(c);
    const struct block_entry *entry = &v->blocks.items[c->block];
    if (c->list != ROWS_ALLOCATIONS)
        return entry->info.allocation_count < entry->info.record_count &&
               entry->info.last_ns >= c->conditions.time_ns.min && entry->info.first_ns <= c->conditions.time_ns.max;
    if (c->conditions.unfreed_only && !c->base.source->blocks_with_unfreed[c->block]) return false;
    if (c->block < v->folded.block_count) return true;
    if (c->allocator == ANY_ALLOCATOR) return entry->info.allocation_count > 0;
    uint64_t fields[SUMMARY_FIELDS];
    for (size_t at = entry->summary_start; view_next_summary(v, c->block, &at, fields);)
        if (fields[SUMMARY_ALLOCATOR] == c->allocator) return fields[SUMMARY_ALLOCATIONS] > 0;
    return false;
}

static const uint16_t *rows_of(const struct event_cursor *c)
{
    const struct source_block *b = c->held;
    return c->list == ROWS_ALLOCATIONS ? b->allocations : c->list == ROWS_FREES ? b->frees : b->frees_by_id;
}

/* The first of the rows left whose record has at least this value in the field, by which they are in order. */
static size_t first_row_from(const struct event_cursor *c, size_t field, uint64_t value)
{
    const uint16_t *rows = rows_of(c) + c->rows_left.first;
    size_t at;
    SEARCH(at, c->rows_left.end - c->rows_left.first,
           *(const uint64_t *)((const char *)&c->held->records[rows[at]] + field) < value);
    return c->rows_left.first + at;
}

static void narrow_rows(struct event_cursor *c, size_t field, struct bounds bounds)
{
    c->rows_left.first = first_row_from(c, field, bounds.min);
    c->rows_left.end = first_row_from(c, field, bounds.max + 1);
}

/* Of the folded part, `allocations` can give those that are unfreed, and a kept one by its id. */
static int check_folded_block(struct event_cursor *c)
{
    struct query *q = c->base.source->q;
    if (c->list != ROWS_ALLOCATIONS) return refuse_frees(c);
    if (c->conditions.unfreed_only) return 0;
    if (c->conditions.id.min != c->conditions.id.max)
        return view_refuse_folded(
            q->view, "its early allocations that have been freed (add unfreed_bytes > 0, or a least time_ns)", q->err);
    TRY(hold(c, 0));
    if (source_find_allocation(c->held, c->conditions.id.min) < c->held->info.allocation_count) return 0;
    return view_refuse_folded(q->view, "that allocation, which was freed before its window", q->err);
}

static int enter_next_block(struct event_cursor *c)
{
    c->block = take(&c->blocks_left, c->conditions.descending);
    if (c->list == ROWS_FREES_BY_ID) c->block = c->listed.items[c->block];
    if (c->block < view_of(c)->folded.block_count) TRY(check_folded_block(c));
    if (!may_have_rows(c)) return 0;
    TRY(hold(c, 0));
    c->rows_left =
        (struct block_span){0, c->list == ROWS_ALLOCATIONS ? c->held->info.allocation_count : c->held->free_count};
    if (c->list != ROWS_FREES) narrow_rows(c, offsetof(struct record, id), c->conditions.id);
    if (c->list != ROWS_FREES_BY_ID) narrow_rows(c, offsetof(struct record, time_ns), c->conditions.time_ns);
    return 0;
}

static int next_event(struct table_cursor *base)
{
    struct event_cursor *c = (struct event_cursor *)base;
    for (;;) {
        while (c->rows_left.first >= c->rows_left.end) {
            base->at_end = c->blocks_left.first >= c->blocks_left.end;
            if (base->at_end) return 0;
            TRY(enter_next_block(c));
        }
        TRY(hold(c, c->conditions.unfreed_only ? SOURCE_UNFREED : 0));
        size_t row = take(&c->rows_left, c->conditions.descending);
        if (c->conditions.unfreed_only && !c->held->is_unfreed[row]) continue;
        c->record = rows_of(c)[row];
        const struct record *r = &c->held->records[c->record];
        base->row_id = c->list == ROWS_ALLOCATIONS ? r->id : blocks_start(&view_of(c)->blocks, c->block) + c->record;
        if (c->allocator == ANY_ALLOCATOR || allocator_of(view_of(c), r) == c->allocator) return 0;
    }
}

enum field {
    FIELD_ID,
    FIELD_ALLOCATOR,
    FIELD_TIME,
    FIELD_THREAD,
    FIELD_ADDRESS,
    FIELD_SIZE,
    FIELD_UNFREED_BYTES,
    FIELD_FREED_TIME,
    FIELD_USER_DATA,
    FIELD_STACK,
    FIELD_TAG,
    FIELD_HEAP,
    FIELD_STANDS_FOR_COUNT,
    FIELD_STANDS_FOR_BYTES,
    FIELD_BYTES_VARIANCE,
    FIELD_KIND,
};

static const char *kind_of_free(const struct record *r)
{
    return r->kind & RECORD_LATE ? "late" : r->kind & RECORD_SUPERSEDED ? "superseded" : "free";
}

static int give_tag(const struct event_cursor *c, uint32_t tag, sqlite3_context *out)
{
    const char *path;
    TRY(source_tag_path(c->base.source, tag, &path));
    sqlite3_result_text(out, path, -1, SQLITE_TRANSIENT);
    return 0;
}

static int give_field(struct event_cursor *c, enum field field, unsigned parts, sqlite3_context *out)
{
    TRY(hold(c, parts));
    const struct view *v = view_of(c);
    const struct source_block *b = c->held;
    const struct record *r = &b->records[c->record];
    const struct site *site = &v->sites.items[r->site];
    const struct allocator *allocator = &v->allocators.items[site->allocator];
    uint64_t index = source_find_allocation(b, r->id);
    switch (field) {
    case FIELD_ID: table_give_number(out, r->id); break;
    case FIELD_ALLOCATOR: table_give_known_text(out, v->allocators.items[allocator_of(v, r)].text); break;
    case FIELD_TIME: table_give_number(out, r->time_ns); break;
    case FIELD_THREAD: table_give_number(out, r->thread); break;
    case FIELD_ADDRESS: table_give_number(out, r->address); break;
    case FIELD_SIZE: table_give_number(out, r->size_bytes); break;
    case FIELD_UNFREED_BYTES: table_give_number(out, b->unfreed_bytes[index]); break;
    case FIELD_FREED_TIME:
        if (b->freed_ns_plus_1[index]) table_give_number(out, b->freed_ns_plus_1[index] - 1);
        break;
    case FIELD_USER_DATA: table_give_number(out, allocator->kind == ALLOCATOR_CUSTOM ? r->detail : 0); break;
    case FIELD_STACK: table_give_number(out, site->stack); break;
    case FIELD_TAG: return site->tag ? give_tag(c, site->tag, out) : 0;
    case FIELD_HEAP: table_give_known_text(out, allocator->kind == ALLOCATOR_HEAP_HANDLE ? allocator->text : ""); break;
    case FIELD_STANDS_FOR_COUNT: table_give_number(out, view_weigh(v, r->site, r->id, r->size_bytes).count); break;
    case FIELD_STANDS_FOR_BYTES: table_give_number(out, view_weigh(v, r->site, r->id, r->size_bytes).bytes); break;
    case FIELD_BYTES_VARIANCE:
        if (view_interval(v, site->allocator))
            table_give_number(out, view_weigh(v, r->site, r->id, r->size_bytes).bytes_variance);
        break;
    case FIELD_KIND: table_give_known_text(out, kind_of_free(r)); break;
    }
    return 0;
}

/* Its columns are in the order of the fields. */
static int give_allocation_column(struct table_cursor *base, int column, sqlite3_context *out)
{
    unsigned parts = column == FIELD_UNFREED_BYTES ? SOURCE_UNFREED
                     : column == FIELD_FREED_TIME  ? SOURCE_FREED_TIMES
                                                   : 0;
    return give_field((struct event_cursor *)base, column, parts, out);
}

static int give_free_column(struct table_cursor *base, int column, sqlite3_context *out)
{
    static const enum field fields[] = {FIELD_ID,
                                        FIELD_ALLOCATOR,
                                        FIELD_TIME,
                                        FIELD_THREAD,
                                        FIELD_ADDRESS,
                                        FIELD_SIZE,
                                        FIELD_USER_DATA,
                                        FIELD_STACK,
                                        FIELD_TAG,
                                        FIELD_KIND,
                                        FIELD_STANDS_FOR_COUNT,
                                        FIELD_STANDS_FOR_BYTES,
                                        FIELD_BYTES_VARIANCE};
    enum field field = fields[column];
    return give_field((struct event_cursor *)base, field, field == FIELD_ADDRESS ? SOURCE_FREE_ADDRESSES : 0, out);
}

static void close_cursor(struct table_cursor *base)
{
    free(((struct event_cursor *)base)->listed.items);
}

/* Hidden, so that `SELECT *` is the same for every session. */
#define WEIGHT_COLUMNS "stands_for_count INTEGER HIDDEN, stands_for_bytes INTEGER HIDDEN, bytes_variance INTEGER HIDDEN"

const struct table table_allocations = {
    .name = "allocations",
    .declaration = "CREATE TABLE x (id INTEGER, allocator TEXT, time_ns INTEGER, thread INTEGER, address INTEGER, "
                   "size INTEGER, unfreed_bytes INTEGER, freed_ns INTEGER, user_data INTEGER, stack_id INTEGER, "
                   "tag TEXT, heap TEXT, " WEIGHT_COLUMNS ")",
    .roles = {[FIELD_ID] = ROLE_ID,
              [FIELD_ALLOCATOR] = ROLE_ALLOCATOR,
              [FIELD_TIME] = ROLE_TIME,
              [FIELD_UNFREED_BYTES] = ROLE_UNFREED_BYTES,
              [FIELD_FREED_TIME] = ROLE_FREED_TIME},
    .row_count = 1e7,
    .rows_per_id = 1,
    .is_by_id = true,
    .is_by_time = true,
    .cursor_bytes = sizeof(struct event_cursor),
    .start = start_allocations,
    .next = next_event,
    .column = give_allocation_column,
};

const struct table table_frees = {
    .name = "frees",
    .declaration =
        "CREATE TABLE x (allocation_id INTEGER, allocator TEXT, time_ns INTEGER, thread INTEGER, "
        "address INTEGER, size INTEGER, user_data INTEGER, stack_id INTEGER, tag TEXT, kind TEXT, " WEIGHT_COLUMNS ")",
    .roles = {[FIELD_ID] = ROLE_ID, [FIELD_TIME] = ROLE_TIME},
    .row_count = 1e7,
    .rows_per_id = 2,
    .is_by_time = true,
    .cursor_bytes = sizeof(struct event_cursor),
    .start = start_frees,
    .next = next_event,
    .column = give_free_column,
    .close = close_cursor,
};
