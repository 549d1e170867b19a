#include "server/ingest/resume/base.h"

#include "proto/base/numbers.h"

enum { LEAST_BLOCKS_APART = 2048, RECORDS_PER_ROW = 64, GROUP_IDS = 1 << SURVIVOR_GROUP_SHIFT };

void base_pass_totals(struct base_place *place, struct model *m, struct state_stream *s)
{
    struct recorder *r = &m->recorder;
    STATE_PASS(s, place->block_number);
    STATE_PASS(s, place->block_start);
    STATE_PASS(s, place->first_id);
    STATE_PASS(s, place->position);
    size_t site_count = state_bounded(s, r->sites.count, r->sites.count);
    for (size_t site = 0; site < site_count; site++) {
        for (size_t i = 0; i < TOTAL_COLUMNS; i++) {
            STATE_PASS(s, r->site_totals.items[site].values[i]);
            if (r->sampling.interval_bytes) STATE_PASS(s, r->site_variances.items[site].values[i]);
        }
    }
    size_t pool_count = state_bounded(s, m->pools.count, m->pools.count);
    for (size_t i = 0; i < pool_count; i++) spare_slots_pass(&m->pools.items[i].spare, s);
}

void base_pass_block(struct live_block *block, struct live_block *last, struct state_stream *s)
{
    block->id = last->id += state_bounded(s, block->id - last->id, UINT64_MAX - last->id);
    block->address = state_step(s, block->address, &last->address);
    STATE_PASS(s, block->left_bytes);
    STATE_PASS(s, block->site);
}

/* Ids are distinct, so a bitmap sorts them. */
static void write_group(const struct survivors *live, size_t group, struct live_block *last, struct state_stream *s)
{
    size_t start = survivors_group_start(live, group), count = live->group_ends.items[group] - start;
    if (!count) return;
    uint64_t present[GROUP_IDS / 64] = {0};
    uint16_t index_of[GROUP_IDS];
    for (size_t i = 0; i < count; i++) {
        uint32_t id = live->all.items[start + i].id_in_group;
        present[id / 64] |= (uint64_t)1 << id % 64;
        index_of[id] = (uint16_t)i;
    }
    for (size_t word = 0; word < COUNT_OF(present); word++) {
        for (uint64_t bits = present[word]; bits; bits &= bits - 1) {
            size_t id = word * 64 + bits_lowest(bits), index = start + index_of[id];
            const struct survivor *one = &live->all.items[index];
            struct live_block block = {group * GROUP_IDS + id, live->addresses.items[index], one->bytes, one->site};
            base_pass_block(&block, last, s);
        }
    }
}

/* A want of memory for the copy only puts it off, unless it `is_needed`. */
static int write_base(struct base *b, struct model *m, bool is_needed, struct heapwire_error *err)
{
    const struct recorder *r = &m->recorder;
    struct base_place place = {r->block_number, r->block_start, r->block.first_id, recorder_now(r, 0).position};
    struct survivors live = {.has_addresses = true};
    struct live_block last = {0};
    struct state_stream s = state_writer(r->store, STATE_BASE);
    if (model_copy_survivors(m, &live, is_needed ? &s.failure : err) == 0) {
        *b = (struct base){place.position, place.block_number, 0};
        state_clear(&s);
        base_pass_totals(&place, m, &s);
        state_number(&s, live.all.count);
        for (size_t group = 0; group < live.group_ends.count; group++) write_group(&live, group, &last, &s);
    }
    survivors_free(&live);
    return state_close(&s, err);
}

/* About how many rows a base would have. */
static uint64_t count_rows(const struct model *m)
{
    const struct recorder *r = &m->recorder;
    uint64_t count = r->sites.count + heap_table_count(&m->heap) + m->listed_heap.count;
    for (size_t i = ALLOCATOR_VIRTUAL; i < m->spans.count; i++)
        if (r->allocators.items[i].row.kind != ALLOCATOR_HEAP_HANDLE)
            count += r->allocators.items[i].row.totals.unfreed_count;
    for (size_t i = 0; i < m->pools.count; i++) count += m->pools.items[i].spare.count;
    return count;
}

static int save_members(struct base *b, struct model *m, struct heapwire_error *err)
{
    struct state_stream s = state_writer(m->recorder.store, STATE_MEMBERS);
    if (m->has_released_members) b->members_end_id = 0;
    if (!b->members_end_id) state_clear(&s);
    arenas_write_members(&m->heap_arenas, b->members_end_id, &s);
    for (size_t i = 0; i < m->pools.count; i++) arenas_write_members(&m->pools.items[i].arenas, b->members_end_id, &s);
    b->members_end_id = m->recorder.block.next_id;
    m->has_released_members = false;
    return state_close(&s, err);
}

int base_save(struct base *b, struct model *m, struct heapwire_error *err)
{
    const struct recorder *r = &m->recorder;
    uint64_t record_count = recorder_now(r, 0).position - b->position, first_block;
    /* A rolling window may have removed the blocks that follow the base. */
    TRY(store_select_number(r->store, STMT_FIRST_WHOLE_BLOCK, &first_block, err, VALUES(value_number(INT64_MAX))));
    bool is_needed = record_count && first_block > b->block_number;
    uint64_t interval = max_u64((uint64_t)LEAST_BLOCKS_APART * r->block_records, RECORDS_PER_ROW * count_rows(m));
    if (is_needed || record_count >= interval) TRY(write_base(b, m, is_needed, err));
    return save_members(b, m, err);
}
