#include "server/query/engine/sieve.h"

#include "proto/base/numbers.h"
#include "server/query/engine/crew.h"
#include "server/query/engine/endings.h"

/* A worker takes a share of a round at a time. Each share reads the far frees that bear on it, if any are needed. */
enum { MAX_ROUND_BLOCKS = 2048, LEAST_SHARE_BLOCKS = 4, SHARE_BLOCKS = 32, SHARE_BLOCKS_WITH_ENDINGS = 256 };

int sieve_open(struct query *q, const bool *blocks, const bool *sites, struct sieve **out)
{
    const struct selection *selection = &q->selection;
    struct sieve *s;
    TRY(view_need_bounds(q->view, q->err));
    TRY(arena_new(&q->arena, s, 1, q->err));
    *s = (struct sieve){.q = q,
                        .blocks = blocks,
                        .sites = sites,
                        .size_bytes = selection->size_bytes,
                        .all = blocks_between(&q->view->blocks, selection->from.position, selection->to.position),
                        .next_round_blocks = 1,
                        .threads = selection->threads.count ? 0 : UINT64_MAX,
                        .details = BOUNDS_OF_NOTHING};
    for (size_t i = 0; i < selection->threads.capacity; i++)
        if (selection->threads.slots[i].value) s->threads |= block_thread_bit(selection->threads.slots[i].key);
    for (size_t i = 0; i < selection->user_data.capacity; i++)
        if (selection->user_data.slots[i].value) bounds_widen(&s->details, selection->user_data.slots[i].key);
    size_t most_count = min_u64(s->all.end - s->all.first, MAX_ROUND_BLOCKS);
    TRY(arena_new(&q->arena, s->counts, most_count, q->err));
    TRY(arena_new(&q->arena, s->bits, most_count, q->err));
    *out = s;
    return 0;
}

void sieve_restart(struct sieve *s, struct bounds size_bytes)
{
    s->size_bytes = size_bytes;
    s->round = (struct block_span){0, 0};
    s->next_round_blocks = 1;
}

void sieve_hurry(struct sieve *s)
{
    s->next_round_blocks = MAX_ROUND_BLOCKS;
}

int sieve_progress(const struct sieve *s, struct query *own)
{
    return query_progress(own, "reading events", max_u64(s->reached_block, s->all.first) - s->all.first,
                          s->all.end - s->all.first);
}

static bool may_have_any(const struct sieve *s, size_t block)
{
    const struct block_bounds *b = &s->q->view->blocks.bounds[block];
    /* User data of 0 is no detail. */
    bool by_details = s->q->selection.user_data.count && s->details.min;
    return s->blocks[block] && bounds_meet(b->size_bytes, s->size_bytes) && b->threads & s->threads &&
           (!by_details || bounds_meet(b->details, s->details));
}

/* One block on its way through the filters. Each clears the bits of the allocations that fail it. */
struct sifting {
    const struct sieve *sieve;
    struct query *q;
    const struct endings *endings;
    size_t block, count;
    struct block_bits *bits;
    const struct block_table *table;
    uint8_t passes[BLOCK_RECORDS];
};

static int need(struct sifting *s, unsigned parts)
{
    TRY(view_read_parts(s->q->view, s->block, parts, s->q->err));
    s->table = s->q->view->blocks.reader.table;
    return 0;
}

static int keep_passing(struct sifting *s)
{
    struct block_bits passing;
    block_bits_pack(&passing, s->passes, s->count);
    block_bits_keep(s->bits, &passing);
    return 0;
}

static int filter_reach(struct sifting *s)
{
    if (!s->q->selection.reach.snapshot) return 0;
    uint64_t first_id = blocks_first_id(&s->q->view->blocks, s->block);
    FOR_EACH_BIT (i, s->bits)
        if (!query_selects_id(s->q, first_id + i)) block_bits_clear(s->bits, i);
    return 0;
}

static int filter_sizes(struct sifting *s)
{
    struct bounds wanted = s->sieve->size_bytes;
    if (bounds_cover(wanted, s->q->view->blocks.bounds[s->block].size_bytes)) return 0;
    TRY(need(s, PART_SIZES));
    const uint64_t *sizes = s->table->sizes, range_bytes = wanted.max - wanted.min;
#pragma GCC unroll 4
    for (size_t i = 0, count = s->count; i < count; i++) s->passes[i] = sizes[i] - wanted.min <= range_bytes;
    return keep_passing(s);
}

static int filter_threads(struct sifting *s)
{
    if (!s->q->selection.threads.count) return 0;
    TRY(need(s, PART_THREADS));
    const struct block_table *t = s->table;
    bool lanes[BLOCK_RECORDS];
    size_t lane_count = 0;
    for (size_t i = 0; i < t->lane_count; i++)
        lane_count += lanes[i] = map_get(&s->q->selection.threads, t->threads[i]);
    if (!lane_count) block_bits_fill(s->bits, 0, 0);
    if (!lane_count || lane_count == t->lane_count) return 0;
    TRY(need(s, PART_ORDER | PART_LANES));
    for (size_t i = 0, count = s->count; i < count; i++) s->passes[i] = lanes[t->lanes[t->allocation_records[i]]];
    return keep_passing(s);
}

static int filter_user_data(struct sifting *s)
{
    if (!s->q->selection.user_data.count) return 0;
    TRY(need(s, PART_DETAILS));
    const struct block_table *t = s->table;
    const struct bounds wanted = s->sieve->details;
    for (size_t i = 0, count = s->count; i < count; i++) {
        uint64_t detail = t->details[t->allocation_records[i]];
        s->passes[i] = detail - wanted.min <= wanted.max - wanted.min &&
                       (wanted.min == wanted.max || map_get(&s->q->selection.user_data, detail));
    }
    return keep_passing(s);
}

static int filter_sites(struct sifting *s)
{
    const bool *selected = s->sieve->sites;
    if (!selected) return 0;
    TRY(need(s, PART_SITES));
    const uint32_t *sites = s->table->sites;
    for (size_t i = 0, count = s->count; i < count; i++) s->passes[i] = selected[sites[i]];
    return keep_passing(s);
}

static int filter_endings(struct sifting *s)
{
    if (!s->endings) return 0;
    struct block_bits passing;
    TRY(endings_find(s->endings, s->block, &passing));
    block_bits_keep(s->bits, &passing);
    return 0;
}

static int sift(struct sieve *sieve, struct query *own, size_t worker, size_t block, const struct endings *endings)
{
    static int (*const filters[])(struct sifting *) = {filter_reach,     filter_sizes, filter_threads,
                                                       filter_user_data, filter_sites, filter_endings};
    if (!may_have_any(sieve, block) || (endings && !endings_may_pass(endings, block))) return 0;
    if (!worker) sieve->reached_block = block;
    if (!worker) TRY(sieve_progress(sieve, own));
    const struct block_info *info = &own->view->blocks.items[block].info;
    struct sifting s;
    s.sieve = sieve;
    s.q = own;
    s.endings = endings;
    s.block = block;
    s.count = info->allocation_count;
    s.bits = &sieve->bits[block - sieve->round.first];
    block_bits_fill(s.bits, max_u64(own->selection.from.next_id, info->first_id) - info->first_id,
                    min_u64(max_u64(own->selection.to.next_id, info->first_id) - info->first_id, s.count));
    for (size_t i = 0; i < COUNT_OF(filters) && !block_bits_are_empty(s.bits); i++) TRY(filters[i](&s));
    uint32_t count = sieve->counts[block - sieve->round.first] = block_bits_count(s.bits);
    return count && sieve->on_block ? sieve->on_block(sieve->context, own, worker, block, s.bits) : 0;
}

struct shares {
    struct sieve *sieve;
    size_t block_count;
};

static int sift_share(void *shares, struct query *own, size_t worker, size_t number)
{
    struct sieve *s = ((struct shares *)shares)->sieve;
    size_t block_count = ((struct shares *)shares)->block_count, first = s->round.first + number * block_count;
    struct block_span span = {first, min_u64(first + block_count, s->round.end)};
    while (span.first < span.end && !may_have_any(s, span.first)) span.first++;
    while (span.first < span.end && !may_have_any(s, span.end - 1)) span.end--;
    struct endings endings = {0};
    bool has_endings = span.first < span.end && endings_are_asked(&own->selection);
    int rc = has_endings ? endings_gather(&endings, own, span) : 0;
    for (size_t block = span.first; block < span.end && rc == 0; block++)
        rc = sift(s, own, worker, block, has_endings ? &endings : NULL);
    endings_free(&endings);
    return rc;
}

static int sift_kept(struct sieve *s, size_t block)
{
    struct query *q = s->q;
    if (!s->blocks[block]) return 0;
    TRY(view_read_kept(q->view, block, q->err));
    const struct kept_records *rows = &q->view->folded.rows;
    block_bits_fill(s->bits, 0, rows->count);
    if (endings_are_asked(&q->selection)) TRY(endings_find_kept(q, block, s->bits));
    FOR_EACH_BIT (i, s->bits) {
        const struct record *r = &rows->items[i].record;
        if (r->id < q->selection.from.next_id || r->id >= q->selection.to.next_id || (s->sites && !s->sites[r->site]) ||
            !query_selects_record(q, r))
            block_bits_clear(s->bits, i);
    }
    s->counts[0] = block_bits_count(s->bits);
    return 0;
}

int sieve_cover(struct sieve *s, size_t block)
{
    if (block >= s->round.first && block < s->round.end) return 0;
    size_t first_whole = max_u64(s->all.first, s->q->view->folded.block_count), count = s->next_round_blocks;
    if (block < first_whole)
        s->round = (struct block_span){block, block + 1};
    else if (block < s->round.first)
        s->round = (struct block_span){block + 1 - min_u64(count, block + 1 - first_whole), block + 1};
    else
        s->round = (struct block_span){block, min_u64(block + count, s->all.end)};
    s->last_block = s->round.first;
    s->next_round_blocks = min_u64(4 * count, MAX_ROUND_BLOCKS);
    count = s->round.end - s->round.first;
    memset(s->counts, 0, count * sizeof *s->counts);
    if (block < first_whole) return sift_kept(s, block);

    size_t most_count = endings_are_asked(&s->q->selection) ? SHARE_BLOCKS_WITH_ENDINGS : SHARE_BLOCKS;
    struct shares shares = {s, max_u64(min_u64((count - 1) / crew_size() + 1, most_count), LEAST_SHARE_BLOCKS)};
    return crew_run(s->q, (count - 1) / shares.block_count + 1, sift_share, &shares);
}

uint64_t sieve_first_id(const struct sieve *s)
{
    return max_u64(blocks_first_id(&s->q->view->blocks, s->round.first), s->q->selection.from.next_id);
}

uint64_t sieve_end_id(const struct sieve *s)
{
    return min_u64(blocks_first_id(&s->q->view->blocks, s->round.end), s->q->selection.to.next_id);
}

bool sieve_passes(struct sieve *s, uint64_t id)
{
    const struct blocks *b = &s->q->view->blocks;
    s->last_block = blocks_find_id_near(b, s->round, s->last_block, id);
    const struct block_bits *bits = sieve_bits(s, s->last_block);
    return bits && block_bits_has(bits, id - b->items[s->last_block].info.first_id);
}

int sieve_test(struct sieve *s, uint64_t id, bool *passes)
{
    struct view *v = s->q->view;
    size_t block = blocks_find_id(&v->blocks, id), index = id - blocks_first_id(&v->blocks, block);
    *passes = false;
    if (block < s->all.first || block >= s->all.end) return 0;
    TRY(sieve_cover(s, block));
    const struct block_bits *bits = sieve_bits(s, block);
    if (bits && block < v->folded.block_count) {
        TRY(view_read_kept(v, block, s->q->err));
        index = folded_find_row(&v->folded, id);
    }
    *passes = bits && index < BLOCK_RECORDS && block_bits_has(bits, index);
    return 0;
}

bool sieve_has_any(const struct sieve *s)
{
    for (size_t block = s->round.first; block < s->round.end; block++)
        if (sieve_bits(s, block)) return true;
    return false;
}
