/* The table `verdicts`: what each snapshot says of each block that it has judged. */
#include "proto/base/numbers.h"
#include "proto/base/search.h"
#include "server/query/engine/exactness.h"
#include "server/sql/tables/table.h"

struct verdict_cursor {
    struct table_cursor base;
    struct bounds id;
    uint64_t next_snapshot, last_snapshot;
    struct snapshot *snapshot; /* NULL before the first. */
    size_t chunk;
    size_t chunk_start; /* How many of the snapshot's rows come before the chunk. */
    struct block_span rows_left;
    struct verdict row; /* A copy, since another cursor may push the chunk out of the cache. */
};

static int start(struct table_cursor *base, const struct conditions *conditions)
{
    struct verdict_cursor *c = (struct verdict_cursor *)base;
    *c = (struct verdict_cursor){
        .base = *base,
        .id = conditions->id,
        .next_snapshot = max_u64(conditions->snapshot.min, 1),
        .last_snapshot = min_u64(conditions->snapshot.max, base->source->q->view->snapshots.count),
    };
    return query_need_exact_session(base->source->q, "which blocks are lost or kept");
}

/* Goes to the next chunk that may have rows. */
static int enter_chunk(struct verdict_cursor *c)
{
    if (c->snapshot) c->chunk_start += c->snapshot->chunks[c->chunk++].row_count;
    while (!c->snapshot || c->chunk == c->snapshot->chunk_count || c->snapshot->chunks[c->chunk].low_id > c->id.max) {
        c->base.at_end = c->next_snapshot > c->last_snapshot;
        if (c->base.at_end) return 0;
        TRY(source_use_snapshot(c->base.source, c->next_snapshot++, &c->snapshot));
        const struct snapshot *s = c->snapshot;
        for (c->chunk = c->chunk_start = 0; c->chunk < s->chunk_count && s->chunks[c->chunk].high_id < c->id.min;)
            c->chunk_start += s->chunks[c->chunk++].row_count;
    }
    const struct chunk *chunk = &c->snapshot->chunks[c->chunk];
    const struct verdict *rows;
    TRY(source_verdicts(c->base.source, chunk, &rows));
    SEARCH(c->rows_left.first, chunk->row_count, rows[c->rows_left.first].id < c->id.min);
    SEARCH(c->rows_left.end, chunk->row_count, rows[c->rows_left.end].id <= c->id.max);
    return 0;
}

static int next_verdict(struct table_cursor *base)
{
    struct verdict_cursor *c = (struct verdict_cursor *)base;
    while (c->rows_left.first >= c->rows_left.end) {
        TRY(enter_chunk(c));
        if (base->at_end) return 0;
    }
    const struct verdict *rows;
    TRY(source_verdicts(base->source, &c->snapshot->chunks[c->chunk], &rows));
    base->row_id = c->snapshot->facts.number * MAX_JUDGED_BLOCKS + c->chunk_start + c->rows_left.first;
    c->row = rows[c->rows_left.first++];
    return 0;
}

enum column { SNAPSHOT, ID, ALLOCATOR, SIZE, STACK, STATE, DIRECT, HOLDER, ROOT };

static int give_root(struct verdict_cursor *c, sqlite3_context *out)
{
    const uint32_t *root_ids;
    TRY(source_root_ids(c->base.source, c->snapshot, &root_ids));
    table_give_number(out, root_ids[c->base.row_id % MAX_JUDGED_BLOCKS]);
    return 0;
}

static int give_column(struct table_cursor *base, int column, sqlite3_context *out)
{
    struct verdict_cursor *c = (struct verdict_cursor *)base;
    const struct view *v = base->source->q->view;
    const struct verdict *row = &c->row;
    struct site site = v->sites.items[row->site];
    switch (column) {
    case SNAPSHOT: table_give_number(out, c->snapshot->facts.number); break;
    case ID: table_give_number(out, row->id); break;
    case ALLOCATOR:
        table_give_known_text(out, v->allocators.items[allocators_whole(&v->allocators, site.allocator)].text);
        break;
    case SIZE: table_give_number(out, row->bytes); break;
    case STACK: table_give_number(out, site.stack); break;
    case STATE: table_give_known_text(out, verdict_is_lost(row) ? "lost" : "kept"); break;
    case DIRECT: table_give_number(out, row->state == VERDICT_LOST_DIRECTLY); break;
    case HOLDER:
        if (row->holder && !holder_is_root(row->holder)) table_give_number(out, holder_id(row->holder, row->id));
        break;
    default: return verdict_is_lost(row) ? 0 : give_root(c, out);
    }
    return 0;
}

const struct table table_verdicts = {
    .name = "verdicts",
    .declaration = "CREATE TABLE x (snapshot INTEGER, allocation_id INTEGER, allocator TEXT, size INTEGER, "
                   "stack_id INTEGER, state TEXT, direct INTEGER, holder_id INTEGER, root_id INTEGER)",
    .roles = {[SNAPSHOT] = ROLE_SNAPSHOT, [ID] = ROLE_ID},
    .row_count = 1e6,
    .rows_per_id = 2,
    .cursor_bytes = sizeof(struct verdict_cursor),
    .start = start,
    .next = next_verdict,
    .column = give_column,
};
