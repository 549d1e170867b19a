/* Reads the base, replays the records after it, and puts what is then live back into the model. */
#include "proto/base/numbers.h"
#include "proto/base/search.h"
#include "server/ingest/resume/base.h"
#include "server/store/block_reader.h"
#include "server/store/checksum.h"

#define ENDED UINT32_MAX /* In place of the site of a block that has been freed. */
enum { BLOCKS_PER_PROGRESS = 1 << 16 };

struct replay {
    struct model *m;
    struct base_place at;
    ARRAY(struct live_block) live; /* By id. */
    size_t ended_count;
    ARRAY(uint64_t) live_counts; /* By allocator. */
    struct block_reader reader;
    struct map arena_by_id;
    base_progress_fn *progress;
    void *context;
    struct heapwire_error *err;
};

static int damaged(const struct replay *p)
{
    return store_damaged(p->m->recorder.store, p->err, "its saved state does not fit its blocks");
}

static uint32_t allocator_of(const struct replay *p, uint32_t site)
{
    return p->m->recorder.sites.items[site].allocator;
}

static int add_block(struct replay *p, struct live_block block)
{
    p->live_counts.items[allocator_of(p, block.site)]++;
    return array_push(&p->live, p->err, block);
}

static int read_base(struct replay *p)
{
    struct state_stream s = state_reader(p->m->recorder.store, STATE_BASE);
    struct live_block block = {0}, last = {0};
    if (!state_has_more(&s)) return state_close(&s, p->err);
    base_pass_totals(&p->at, p->m, &s);
    for (uint64_t count = state_number(&s, 0); count-- && state_is_sound(&s);) {
        uint64_t last_id = last.id;
        base_pass_block(&block, &last, &s);
        if (!state_check(&s, block.id > last_id && block.site < p->m->recorder.sites.count)) break;
        if (add_block(p, block) < 0 || (count % BLOCKS_PER_PROGRESS == 0 && p->progress(p->context, p->err) < 0))
            s.failure = *p->err;
    }
    return state_close(&s, p->err);
}

/* The allocations of the block that is being replayed are all still there, from `first` on. */
static struct live_block *find_block(const struct replay *p, size_t first, uint64_t id)
{
    struct live_block *live = p->live.items;
    size_t index;
    if (first < p->live.count && id >= live[first].id)
        index = first + (id - live[first].id);
    else
        SEARCH(index, first, live[index].id < id);
    return index < p->live.count && live[index].id == id && live[index].site != ENDED ? &live[index] : NULL;
}

static int replay_free(struct replay *p, size_t first, const struct record *r, uint64_t next_id)
{
    if (r->kind & RECORD_LATE) return 0;
    struct live_block *block = find_block(p, first, r->id);
    if (!block) return damaged(p);
    uint32_t allocator = allocator_of(p, block->site);
    block->left_bytes -= r->size_bytes;
    if (!(r->kind & RECORD_LEAVES)) {
        block->site = ENDED;
        p->ended_count++;
        p->live_counts.items[allocator]--;
    }
    struct model *m = p->m;
    if (r->kind & RECORD_SUPERSEDED || m->recorder.allocators.items[allocator].row.kind != ALLOCATOR_CUSTOM) return 0;
    if (allocator >= m->pools.count) return damaged(p);
    struct taken taken = {.address = r->kind & RECORD_PART ? r->address : block->address, .size_bytes = r->size_bytes};
    return spare_slots_add(&m->pools.items[allocator].spare, &(struct taken_list){&taken, 1, 1}, next_id,
                           p->live_counts.items[allocator], p->err);
}

static void remove_ended(struct replay *p, size_t first)
{
    size_t count = first;
    for (size_t i = first; i < p->live.count; i++) {
        p->live.items[count] = p->live.items[i];
        count += p->live.items[i].site != ENDED;
    }
    p->ended_count -= p->live.count - count;
    p->live.count = count;
}

static int read_block(struct replay *p, struct block_info *info)
{
    const struct recorder *r = &p->m->recorder;
    struct cursor c = store_query(r->store, STMT_SELECT_BLOCK_ROW, p->err, VALUES(value_number(p->at.block_number)));
    *info = (struct block_info){0};
    if (cursor_next(&c) && (c.rc = checksum_check_row(&c, 5, true)) == 0)
        *info = (struct block_info){p->at.first_id, cursor_number(&c, 3), cursor_number(&c, 4),
                                    (uint32_t)cursor_number(&c, 1), (uint32_t)cursor_number(&c, 2)};
    TRY(cursor_close(&c));
    if (info->record_count - 1 >= BLOCK_RECORDS || info->allocation_count > info->record_count) return damaged(p);
    TRY(store_read_blob(r->store, STMT_SELECT_BLOCK_DATA, p->at.block_number, &p->reader.codec.blob, p->err));
    return store_decoded(r->store, block_decode(&p->reader, info, r->sites.count, BLOCK_WANT_REST, p->err), p->err);
}

static void count_record(struct recorder *recorder, const struct record *r)
{
    const struct sampling *sampling = &recorder->sampling;
    enum allocator_kind kind = recorder->allocators.items[recorder->sites.items[r->site].allocator].row.kind;
    struct weight weight = sampling_interval(sampling, kind) ? sampling_weigh(sampling, r->id, r->size_bytes)
                                                             : weight_exact(r->size_bytes);
    site_totals_add(&recorder->site_totals.items[r->site], tally_record(r->kind, weight));
    if (sampling->interval_bytes)
        site_totals_add(&recorder->site_variances.items[r->site], tally_variance(r->kind, weight));
}

static int replay_block(struct replay *p)
{
    struct block_info info;
    TRY(read_block(p, &info));
    size_t first = p->live.count;
    uint64_t next_id = info.first_id;
    for (uint32_t i = 0; i < info.record_count; i++) {
        const struct record *r = &p->reader.records[i];
        next_id += !(r->kind & RECORD_FREE);
        if (p->at.block_start + i < p->at.position) continue;
        count_record(&p->m->recorder, r);
        TRY(r->kind & RECORD_FREE ? replay_free(p, first, r, next_id)
                                  : add_block(p, (struct live_block){r->id, r->address, r->size_bytes, r->site}));
    }
    remove_ended(p, first);
    if (p->ended_count > p->live.count / 2) remove_ended(p, 0);
    uint64_t end = p->at.block_start + info.record_count;
    p->at = (struct base_place){p->at.block_number + 1, end, next_id, max_u64(end, p->at.position)};
    return 0;
}

static int place_on_heap(struct replay *p, struct live_block block, uint64_t arena)
{
    struct model *m = p->m;
    TRY(heap_make_room(&m->heap, p->err));
    struct heap_place place = heap_find(&m->heap, heap_hash(block.address), block.address);
    if (place.is_live || block.left_bytes >> HEAP_SIZE_BITS) return damaged(p);
    TRY(heap_put(&m->heap, place, block, p->err));
    return arena ? arenas_insert(&m->heap_arenas, arena, block, p->err) : 0;
}

static int place_in_spans(struct replay *p, uint32_t allocator, struct live_block block, uint64_t arena)
{
    struct model *m = p->m;
    if (allocator >= (arena ? m->pools.count : m->spans.count)) return damaged(p);
    struct spans *spans = &m->spans.items[allocator];
    const struct span *split = spans_find_split(spans, block.address, block.id);
    if (split) {
        block.left_bytes = split->size_bytes;
    } else {
        struct range range = {block.address, block.address + block.left_bytes, block.id, block.site, 0};
        if (range.start >= range.end || range_map_find(&spans->ranges, range.start, range.end)) return damaged(p);
        TRY(range_map_insert(&spans->ranges, range, p->err));
    }
    return arena ? arenas_insert(&m->pools.items[allocator].arenas, arena, block, p->err) : 0;
}

static int place_blocks(struct replay *p)
{
    const struct recorder *r = &p->m->recorder;
    struct state_stream members = state_reader(r->store, STATE_MEMBERS);
    arenas_read_members(&p->arena_by_id, &members);
    TRY(state_close(&members, p->err));
    remove_ended(p, 0);
    for (size_t i = 0; i < p->live.count; i++) {
        struct live_block block = p->live.items[i];
        uint32_t allocator = allocator_of(p, block.site);
        uint64_t arena = map_get(&p->arena_by_id, block.id);
        bool is_heap = allocator == ALLOCATOR_HEAP || r->allocators.items[allocator].row.kind == ALLOCATOR_HEAP_HANDLE;
        if (block.id >= r->block.next_id) return damaged(p);
        TRY(is_heap ? place_on_heap(p, block, arena) : place_in_spans(p, allocator, block, arena));
        if (i % BLOCKS_PER_PROGRESS == 0) TRY(p->progress(p->context, p->err));
    }
    return 0;
}

/* The splits were read with the small parts, and must be among what the blocks say is live. */
static int check_splits(const struct replay *p)
{
    for (const struct spans *s = p->m->spans.items; s < array_end(&p->m->spans); s++) {
        for (const struct split *split = s->splits.items; split < array_end(&s->splits); split++) {
            const struct live_block *block = find_block(p, p->live.count, split->span.ref.id);
            if (!block || block->left_bytes != split->left_bytes || block->address != split->span.address ||
                &p->m->spans.items[allocator_of(p, block->site)] != s)
                return damaged(p);
        }
    }
    return 0;
}

static int restore(struct replay *p, struct base *b)
{
    const struct recorder *r = &p->m->recorder;
    TRY(array_extend(&p->live_counts, r->allocators.count, p->err));
    TRY(read_base(p));
    *b = (struct base){p->at.position, p->at.block_number, r->block.next_id};
    while (p->at.position < r->block_start) {
        TRY(replay_block(p));
        TRY(p->progress(p->context, p->err));
    }
    if (p->at.position != r->block_start) return damaged(p);
    TRY(check_splits(p));
    return place_blocks(p);
}

int base_restore(struct base *b, struct model *m, base_progress_fn *progress, void *context, struct heapwire_error *err)
{
    struct replay p = {.m = m, .at.first_id = 1, .progress = progress, .context = context, .err = err};
    int rc = restore(&p, b);
    free(p.live.items);
    free(p.live_counts.items);
    block_reader_free(&p.reader);
    map_free(&p.arena_by_id);
    return rc;
}
