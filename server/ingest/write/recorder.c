#include "server/ingest/write/recorder.h"

#include "proto/base/numbers.h"
#include "server/store/checksum.h"

enum {
    /* A checkpoint has a row per site, so a title with many sites gets fewer of them. */
    CHECKPOINT_MIN_BLOCKS = 32,
    CHECKPOINT_SITES_PER_BLOCK = 170,
};

static int add_allocator(struct recorder *r, enum allocator_kind kind, uint64_t key, struct heapwire_error *err)
{
    if (r->allocators.count == MAX_ALLOCATORS)
        return error_set(err, HEAPWIRE_ELIMIT, "the title has more than %d allocators and heaps", MAX_ALLOCATORS);
    TRY(array_reserve(&r->block_allocators, r->allocators.count + 1, err));
    return array_push(&r->allocators, err, (struct allocator_state){.row = allocator_make(kind, key), .unsaved = true});
}

static int add_site(struct recorder *r, struct site site, struct heapwire_error *err)
{
    size_t count = r->sites.count + 1;
    if (count > MAX_SITES) return error_set(err, HEAPWIRE_ELIMIT, "the title has more than %d call stacks", MAX_SITES);
    TRY(chunk_writer_add(&r->new_sites, LIST_SITES, (uint64_t[SITE_COLUMNS]){site.allocator, site.stack, site.tag},
                         err));
    TRY(array_extend(&r->site_totals, count, err));
    if (r->sampling.interval_bytes) TRY(array_extend(&r->site_variances, count, err));
    return array_push(&r->sites, err, site);
}

int recorder_init(struct recorder *r, struct store *store, uint32_t block_records, struct heapwire_error *err)
{
    *r = (struct recorder){.store = store, .block_records = block_records};
    TRY(sampling_read(store, &r->sampling, err));
    TRY(block_writer_init(&r->block, err));
    for (int kind = 0; kind < ALLOCATOR_FIXED_COUNT; kind++) TRY(add_allocator(r, kind, 0, err));
    /* Site 0 is the heap's without a stack. It also stands in after a failure. */
    TRY(add_site(r, (struct site){ALLOCATOR_HEAP, 0, 0}, err));
    return array_push(&r->stack_sites, err, (struct stack_site){0, ALLOCATOR_HEAP + 1});
}

void recorder_free(struct recorder *r)
{
    block_writer_free(&r->block);
    for (size_t i = 0; i < r->allocators.count; i++) free(r->allocators.items[i].row.name);
    free(r->stack_sites.items);
    free(r->site_totals.items);
    free(r->site_variances.items);
    free(r->sites.items);
    free(r->allocators.items);
    free(r->block_allocators.items);
    free(r->summary.items);
    map_free(&r->site_by_pair);
    map_free(&r->tag_nodes);
    for (int i = 0; i < ALLOCATOR_KINDS; i++) map_free(&r->allocator_by_key[i]);
    chunk_writer_free(&r->new_sites);
    for (int i = 0; i < FAR_LEVELS; i++) chunk_writer_free(&r->far_frees[i]);
    reallocs_free(&r->reallocs);
    codec_free(&r->codec);
    *r = (struct recorder){0};
}

int recorder_allocator(struct recorder *r, enum allocator_kind kind, uint64_t key, uint32_t *out,
                       struct heapwire_error *err)
{
    *out = (uint32_t)map_get(&r->allocator_by_key[kind], key);
    if (*out) return 0;
    *out = (uint32_t)r->allocators.count;
    TRY(add_allocator(r, kind, key, err));
    r->has_heap_handles |= kind == ALLOCATOR_HEAP_HANDLE;
    return map_put(&r->allocator_by_key[kind], key, *out, err);
}

int recorder_add_tag_node(struct recorder *r, uint32_t node, uint32_t stack, uint32_t tag, struct heapwire_error *err)
{
    return map_put(&r->tag_nodes, node, ((uint64_t)tag << 32 | stack) + 1, err);
}

struct site recorder_describe_site(const struct recorder *r, uint32_t allocator, uint32_t node)
{
    uint64_t pair = map_get(&r->tag_nodes, node);
    pair = pair ? pair - 1 : node;
    return (struct site){allocator, (uint32_t)pair, (uint32_t)(pair >> 32)};
}

uint32_t recorder_find_site(struct recorder *r, uint32_t allocator, uint32_t stack)
{
    if (r->failure.code) return 0;
    struct stack_site *last = &r->stack_sites.items[stack];
    uint64_t site_plus_1 = 0;
    if (last->allocator_plus_1) {
        uint64_t last_pair = (uint64_t)(last->allocator_plus_1 - 1) << 32 | stack;
        if (map_put(&r->site_by_pair, last_pair, last->site + 1, &r->failure) < 0) return 0;
        site_plus_1 = map_get(&r->site_by_pair, (uint64_t)allocator << 32 | stack);
    }
    if (!site_plus_1) {
        if (add_site(r, recorder_describe_site(r, allocator, stack), &r->failure) < 0) return 0;
        site_plus_1 = r->sites.count;
    }
    *last = (struct stack_site){(uint32_t)site_plus_1 - 1, allocator + 1};
    return last->site;
}

void recorder_enter_block(struct recorder *r, uint32_t allocator)
{
    struct allocator_state *a = &r->allocators.items[allocator];
    a->in_block = true;
    a->block_allocations = a->block_frees = a->block_peak_bytes = 0;
    a->block_peak_ns = r->block.first_ns;
    r->block_allocators.items[r->block_allocators.count++] = allocator;
}

void recorder_count_sample(struct recorder *r, uint32_t allocator, uint32_t site, unsigned kind, uint64_t id,
                           uint64_t size_bytes, uint64_t time_ns)
{
    struct allocator *a = &r->allocators.items[allocator].row;
    struct weight weight = sampling_interval(&r->sampling, a->kind) ? sampling_weigh(&r->sampling, id, size_bytes)
                                                                    : weight_exact(size_bytes);
    struct tally v = tally_variance(kind, weight);
    struct per_total more = {v.allocation_count, v.allocated_bytes, v.live_count, v.live_bytes};
    site_totals_add(&r->site_variances.items[site], v);
    per_total_add(&a->totals.variance, more);
    if (a->kind == ALLOCATOR_HEAP_HANDLE) per_total_add(&r->allocators.items[ALLOCATOR_HEAP].row.totals.variance, more);
    recorder_count(r, allocator, site, tally_record(kind, weight), time_ns);
}

int recorder_put_far_free(struct chunk_writer *w, const uint64_t row[FAR_COLUMNS], struct heapwire_error *err)
{
    struct chunk *chunk = &w->chunk;
    chunk->low_id = chunk->row_count ? min_u64(chunk->low_id, row[FAR_ID]) : row[FAR_ID];
    chunk->high_id = max_u64(chunk->high_id, row[FAR_ID]);
    chunk->position = row[FAR_POSITION];
    return chunk_writer_add(w, LIST_FAR_FREES, row, err);
}

void recorder_index_far_free(struct recorder *r, unsigned kind, uint64_t time_ns, uint64_t id, uint32_t site,
                             uint64_t size_bytes)
{
    if (r->failure.code) return;
    unsigned level = bits_highest((r->block.next_id - id) / (BLOCK_RECORDS / 4) | 1) / 2;
    struct chunk_writer *w = &r->far_frees[level];
    uint64_t row[FAR_COLUMNS] = {id, recorder_now(r, time_ns).position, time_ns, site, size_bytes, kind};
    if (recorder_put_far_free(w, row, &r->failure) == 0 && w->chunk.row_count == FAR_CHUNK_ROWS)
        chunk_writer_finish(w, LIST_FAR_FREES, r->store, &r->codec, &r->failure);
}

void recorder_tell_watches(struct recorder *r, unsigned kind, uint64_t id, uint32_t site, uint64_t size_bytes)
{
    for (struct watch *w = r->watches; w && !(kind & RECORD_LATE); w = w->next)
        if (id < w->end_id && !w->failure.code)
            (void)array_push(&w->taken, &w->failure, (struct live_block){id, 0, size_bytes, site});
}

void recorder_drop_far_frees(struct recorder *r, uint64_t position)
{
    for (int level = 0; level < FAR_LEVELS; level++)
        if (r->far_frees[level].chunk.position < position) chunk_writer_clear(&r->far_frees[level]);
}

int recorder_put_block(struct store *s, uint64_t number, struct block_info info, const struct bytes *blob,
                       const uint8_t *summary, size_t summary_bytes, struct heapwire_error *err)
{
    TRY(store_run(s, STMT_PUT_BLOCK_DATA, err, VALUES(value_number(number), value_blob(blob->items, blob->count))));
    return checksum_put_row(s, STMT_PUT_BLOCK, err,
                            VALUES(value_number(number), value_number(info.record_count),
                                   value_number(info.allocation_count), value_number(info.first_ns),
                                   value_number(info.last_ns), value_blob(summary, summary_bytes)));
}

int recorder_put_bounds(struct store *s, uint64_t number, const struct block_bounds *b, struct heapwire_error *err)
{
    return checksum_put_row(s, STMT_PUT_BLOCK_BOUNDS, err,
                            VALUES(value_number(number), value_number(b->size_bytes.min),
                                   value_number(b->size_bytes.max), value_number(b->lifetime_ns.min),
                                   value_number(b->lifetime_ns.max), value_number(b->details.min),
                                   value_number(b->details.max), value_number(b->threads)));
}

static int save_block(struct recorder *r, struct heapwire_error *err)
{
    struct block_writer *block = &r->block;
    TRY(array_reserve(&r->summary, r->block_allocators.count * SUMMARY_FIELDS * VARINT_MAX_BYTES, err));
    uint8_t *end = r->summary.items;
    for (size_t i = 0; i < r->block_allocators.count; i++) {
        uint32_t allocator = r->block_allocators.items[i];
        struct allocator_state *a = &r->allocators.items[allocator];
        uint64_t fields[SUMMARY_FIELDS] = {allocator,           a->block_allocations,
                                           a->block_frees,      a->row.totals.unfreed_bytes,
                                           a->block_peak_bytes, a->block_peak_ns - block->first_ns};
        for (int field = 0; field < SUMMARY_FIELDS; field++) end = varint_put(end, fields[field]);
        a->unsaved = true;
    }

    TRY(block_writer_pack(block, &r->codec, err));
    TRY(recorder_put_bounds(r->store, r->block_number, &block->bounds, err));
    return recorder_put_block(r->store, r->block_number, block_writer_info(block), &r->codec.blob, r->summary.items,
                              (size_t)(end - r->summary.items), err);
}

int recorder_checkpoint(struct recorder *r, struct heapwire_error *err)
{
    uint64_t position = recorder_now(r, 0).position;
    if (position == r->checkpoint_position) return 0;
    r->checkpoint_position = position;
    struct chunk_writer w = {.chunk.position = position};
    int rc = 0;
    for (size_t site = 0; site < r->sites.count && rc == 0; site++) {
        if (!r->sampling.interval_bytes) {
            rc = chunk_writer_add(&w, LIST_CHECKPOINTS, r->site_totals.items[site].values, err);
            continue;
        }
        uint64_t row[2 * TOTAL_COLUMNS];
        memcpy(row, &r->site_totals.items[site], sizeof(struct site_totals));
        memcpy(row + TOTAL_COLUMNS, &r->site_variances.items[site], sizeof(struct site_totals));
        rc = chunk_writer_add(&w, LIST_SAMPLED_CHECKPOINTS, row, err);
    }
    enum list list = r->sampling.interval_bytes ? LIST_SAMPLED_CHECKPOINTS : LIST_CHECKPOINTS;
    if (rc == 0) rc = chunk_writer_save(&w, list, r->store, &r->codec, err);
    chunk_writer_free(&w);
    return rc;
}

void recorder_seal_block(struct recorder *r)
{
    if (!r->failure.code) save_block(r, &r->failure);
    for (size_t i = 0; i < r->block_allocators.count; i++)
        r->allocators.items[r->block_allocators.items[i]].in_block = false;
    r->block_allocators.count = 0;
    r->block_number++;
    r->block_start += r->block.record_count;
    block_writer_start_next(&r->block);

    uint64_t interval = max_u64(CHECKPOINT_MIN_BLOCKS, r->sites.count / CHECKPOINT_SITES_PER_BLOCK) * r->block_records;
    if (!r->failure.code && r->block_start - r->checkpoint_position >= interval) recorder_checkpoint(r, &r->failure);
}

int recorder_put_allocator(struct store *s, const struct sampling *sampling, size_t id, const struct allocator *a,
                           struct heapwire_error *err)
{
    TRY(sampling_save_allocator(s, sampling, id, a, err));
    return store_run(s, STMT_PUT_ALLOCATOR, err,
                     VALUES(value_number(id), value_text(a->text), value_text(a->name), value_number(a->kind),
                            value_number(a->key), value_number(a->totals.count), value_number(a->totals.bytes),
                            value_number(a->totals.unfreed_count), value_number(a->totals.unfreed_bytes),
                            value_number(a->peak_bytes), value_number(a->peak.time_ns), value_number(a->peak.position),
                            value_number(a->peak.next_id)));
}

static int save_allocator(struct recorder *r, size_t id, struct heapwire_error *err)
{
    r->allocators.items[id].unsaved = false;
    return recorder_put_allocator(r->store, &r->sampling, id, &r->allocators.items[id].row, err);
}

static int save_everything(struct recorder *r, struct heapwire_error *err)
{
    uint64_t position = recorder_now(r, 0).position;
    if (position > r->saved_position) {
        TRY(chunk_writer_finish(&r->new_sites, LIST_SITES, r->store, &r->codec, err));
        if (r->block.record_count) TRY(save_block(r, err));
        for (int level = 0; level < FAR_LEVELS; level++)
            if (r->far_frees[level].chunk.position >= r->saved_position)
                TRY(chunk_writer_save(&r->far_frees[level], LIST_FAR_FREES, r->store, &r->codec, err));
        TRY(reallocs_flush(&r->reallocs, r->store, &r->codec, err));
        r->saved_position = position;
    }
    for (size_t i = 0; i < r->allocators.count; i++)
        if (r->allocators.items[i].unsaved) TRY(save_allocator(r, i, err));
    return 0;
}

int recorder_flush(struct recorder *r, struct heapwire_error *err)
{
    if (!r->failure.code) save_everything(r, &r->failure);
    if (r->failure.code) *err = r->failure;
    return r->failure.code;
}
