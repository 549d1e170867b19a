#include "server/ingest/fold/fold.h"

#include "proto/base/numbers.h"
#include "server/ingest/fold/internal.h"

enum { NS_PER_SECOND = 1000000000, FINEST_HISTORY_STEP_NS = NS_PER_SECOND / 10 };

uint64_t step_after(uint64_t step_ns)
{
    static const uint32_t seconds[] = {1, 5, 10, 30, 60, 300, 600, 1800, 3600, 7200, 21600, 43200};
    for (uint64_t ns = 1; ns < NS_PER_SECOND; ns *= 10) {
        if (ns > step_ns) return ns;
        if (5 * ns > step_ns) return 5 * ns;
    }
    for (size_t i = 0; i < COUNT_OF(seconds); i++)
        if ((uint64_t)seconds[i] * NS_PER_SECOND > step_ns) return (uint64_t)seconds[i] * NS_PER_SECOND;
    return min_u64(2 * step_ns, INT64_MAX);
}

uint64_t folder_history_budget(const struct folder *f)
{
    enum { BYTES_WITH_TIME = 64 << 20, BYTES_IN_CUT = 8 << 20 };
    if (f->source != f->store) return BYTES_IN_CUT;
    return f->window.keep.size_bytes ? f->window.keep.size_bytes / 4 : BYTES_WITH_TIME;
}

int folder_save_chunk(struct folder *f, enum list list, struct chunk *out)
{
    TRY(chunk_writer_save(&f->writer, list, f->store, &f->codec, f->err));
    *out = f->writer.chunk;
    chunk_writer_clear(&f->writer);
    return 0;
}

int folder_open(struct store *source, struct store *store, uint64_t page_bytes, struct folder **out,
                struct heapwire_error *err)
{
    struct folder *f = calloc(1, sizeof *f);
    if (!f) return error_no_memory(err);
    *f = (struct folder){.source = source, .store = store, .page_bytes = page_bytes, .err = err};
    int rc = window_read(store, &f->window, NULL, err);
    if (rc == 0) rc = sampling_read(store, &f->sampling, err);
    if (rc == 0) rc = removal_open(f);
    if (rc < 0) {
        folder_close(f);
        return rc;
    }
    *out = f;
    return 0;
}

void folder_close(struct folder *f)
{
    if (!f) return;
    for (size_t i = 0; i < f->used.by_allocator.count; i++) free(f->used.by_allocator.items[i].items);
    void *arrays[] = {f->anchors.coming.items,
                      f->anchors.snapshots.items,
                      f->history.chunks.items,
                      f->history.figures.items,
                      f->history.variances.items,
                      f->history.touched.items,
                      f->intervals.by_allocator.items,
                      f->intervals.touched.items,
                      f->kept.allocations.items,
                      f->kept.frees.items,
                      f->kept.ended.items,
                      f->kept.fates.items,
                      f->kept.new_allocations.items,
                      f->kept.new_frees.items,
                      f->kept.new_ended.items,
                      f->sweep.rows.items,
                      f->sweep.looked_up.items,
                      f->used.by_allocator.items,
                      f->used.chunks.items,
                      f->removals.waiting.chunk_ids.items,
                      f->removals.newest.chunk_ids.items,
                      f->far_sites.items};
    for (size_t i = 0; i < COUNT_OF(arrays); i++) free(arrays[i]);
    map_free(&f->anchors.uses_by_name);
    map_free(&f->sweep.ended);
    map_free(&f->sweep.coming_ended);
    map_free(&f->far_chunk_starts);
    block_reader_free(&f->blocks);
    chunk_reader_free(&f->reader);
    chunk_writer_free(&f->writer);
    codec_free(&f->codec);
    free(f);
}

const struct window *folder_window(const struct folder *f)
{
    return &f->window;
}

/* Loading needs the sites and allocators, so it waits for the first step. */
static int prepare(struct folder *f)
{
    const struct fold_step *step = f->step;
    TRY(array_extend(&f->history.figures, step->site_count, f->err));
    if (f->sampling.interval_bytes) TRY(array_extend(&f->history.variances, step->site_count, f->err));
    TRY(array_extend(&f->history.touched, step->site_count / 64 + 1, f->err));
    TRY(array_extend(&f->intervals.by_allocator, step->allocator_count, f->err));
    TRY(array_reserve(&f->intervals.touched, step->allocator_count, f->err));
    TRY(array_extend(&f->used.by_allocator, step->allocator_count, f->err));
    if (f->is_loaded) return 0;
    f->is_loaded = true;
    TRY(anchors_load(f));
    TRY(history_load(f));
    TRY(intervals_load(f));
    TRY(sweep_load(f));
    return used_load(f);
}

/* The steps grow with the session, so that the number of rows does not. */
static void choose_steps(struct folder *f)
{
    enum {
        MOST_INTERVALS = 4096,
        BYTES_PER_INTERVAL = 8192,
        LEAST_INTERVALS = 64,
        FEW_ALLOCATORS = 8,
        FEW_ANCHORS = 16
    };
    struct window *w = &f->window;
    uint64_t most_count =
        min_u64(w->keep.size_bytes ? w->keep.size_bytes / BYTES_PER_INTERVAL : UINT64_MAX, MOST_INTERVALS);
    most_count = max_u64(most_count / (f->step->allocator_count / FEW_ALLOCATORS + 1), LEAST_INTERVALS);
    uint64_t end_ns = f->step->end.time_ns;
    while (end_ns / w->counter_step_ns > most_count) w->counter_step_ns = step_after(w->counter_step_ns);
    while (w->history_step_ns < w->counter_step_ns ||
           (w->history_step_ns < FINEST_HISTORY_STEP_NS && end_ns / w->history_step_ns > FEW_ANCHORS))
        w->history_step_ns = step_after(w->history_step_ns);
}

static int note_far_sites(struct folder *f, const struct chunk *chunk)
{
    struct moment start = f->window.start;
    TRY(chunk_read(&f->reader, chunk, LIST_FAR_FREES, f->source, f->err));
    const uint64_t *const *columns = f->reader.columns;
    for (size_t row = 0; row < chunk->row_count; row++) {
        uint64_t index = columns[FAR_POSITION][row] - start.position, site = columns[FAR_SITE][row];
        if (index < f->far_sites.count && site < f->step->site_count) f->far_sites.items[index] = (uint32_t)site + 1;
    }
    return chunk->row_count ? map_put(&f->far_chunk_starts, chunk->id, columns[FAR_POSITION][0] + 1, f->err) : 0;
}

/* A free's record has its own site. That of an older allocation is in the far frees. */
static int find_far_sites(struct folder *f)
{
    struct moment start = f->window.start, end = f->step->end;
    f->far_sites.count = 0;
    TRY(array_extend(&f->far_sites, end.position - start.position, f->err));
    struct chunk_directory chunks = {0};
    int rc = chunk_directory_select(&chunks, STMT_SELECT_FAR_CHUNKS, f->source, f->err,
                                    VALUES(value_number(start.next_id), value_number(start.position)));
    for (const struct chunk *c = chunks.items; c < array_end(&chunks) && rc == 0; c++)
        if (map_get(&f->far_chunk_starts, c->id) <= end.position) rc = note_far_sites(f, c);
    free(chunks.items);
    return rc;
}

/* How far the step has come. */
struct progress {
    uint64_t position, next_id;
    uint64_t edge_position, edge_ns; /* No record before both of these begins an interval. */
    uint64_t snapshot_next_id;       /* Of the last snapshot that has been passed. */
    size_t next_snapshot;
};

/* The coarsest step of which a multiple lies after the first time and by the second, or 0 if the history's has none. */
static uint64_t step_between(const struct folder *f, uint64_t last_ns, uint64_t time_ns)
{
    uint64_t found_ns = 0;
    for (uint64_t ns = f->window.history_step_ns; ns != found_ns && time_ns / ns > last_ns / ns; ns = step_after(ns))
        found_ns = ns;
    return found_ns;
}

/* Ends the interval before the next record, and the history's chunk too if that is an anchor. */
static int pass_edge(struct folder *f, struct progress *p, uint64_t time_ns)
{
    struct anchors *a = &f->anchors;
    uint64_t rank = 0, step_ns = step_between(f, f->last_ns, time_ns);
    bool is_anchor = step_ns != 0;
    for (; a->next < a->coming.count && a->coming.items[a->next].position <= p->position; a->next++) {
        rank = max_u64(rank, a->coming.items[a->next].rank);
        is_anchor = true;
    }
    for (; p->next_snapshot < a->snapshots.count && a->snapshots.items[p->next_snapshot].position <= p->position;
         p->next_snapshot++)
        p->snapshot_next_id = a->snapshots.items[p->next_snapshot].next_id;

    p->edge_position = a->next < a->coming.count ? a->coming.items[a->next].position : UINT64_MAX;
    p->edge_ns = (time_ns / f->window.counter_step_ns + 1) * f->window.counter_step_ns;
    for (unsigned i = 0; i < PROCESS_PEAKS; i++) {
        uint64_t peak_ns = a->process_peak_ns[i];
        if (peak_ns > time_ns) p->edge_ns = min_u64(p->edge_ns, peak_ns);
        if (peak_ns > f->last_ns && peak_ns <= time_ns) rank |= (uint64_t)AT_RESIDENT_PEAK << i;
    }
    if (is_anchor || rank) TRY(history_close(f, p->position, step_ns, rank));
    TRY(intervals_close(f));
    f->intervals.start = (struct moment){p->position, p->next_id, time_ns};
    return 0;
}

static inline void count_under(struct folder *f, uint32_t allocator, struct tally t, struct moment after)
{
    struct folded_counter *c = &f->intervals.by_allocator.items[allocator];
    if (!c->next_id) {
        *c = (struct folded_counter){.next_id = f->intervals.start.next_id, .end_bytes = c->end_bytes};
        f->intervals.touched.items[f->intervals.touched.count++] = allocator;
    }
    c->allocation_count += t.allocation_count;
    c->free_count += t.free_count;
    c->end_bytes += t.live_bytes;
    if (c->end_bytes <= c->peak_bytes || !t.allocation_count) return;
    c->peak_bytes = c->end_bytes;
    c->peak = after;
}

static inline void count_under_sites(struct tally *by_site, uint32_t site, uint32_t allocation_site, struct tally t)
{
    by_site[site].allocation_count += t.allocation_count;
    by_site[site].allocated_bytes += t.allocated_bytes;
    by_site[site].free_count += t.free_count;
    by_site[site].freed_bytes += t.freed_bytes;
    by_site[allocation_site].live_count += t.live_count;
    by_site[allocation_site].live_bytes += t.live_bytes;
}

__attribute__((always_inline)) static inline void count(struct folder *f, const struct progress *p,
                                                        const struct record *r, uint32_t allocation_site)
{
    uint32_t allocator = f->step->sites[r->site].allocator;
    enum allocator_kind kind = f->step->allocators[allocator].kind;
    struct weight weight = weight_exact(r->size_bytes);
    if (sampling_interval(&f->sampling, kind)) {
        weight = sampling_weigh(&f->sampling, r->id, r->size_bytes);
        count_under_sites(f->history.variances.items, r->site, allocation_site, tally_variance(r->kind, weight));
    }
    struct tally t = tally_record(r->kind, weight);
    count_under_sites(f->history.figures.items, r->site, allocation_site, t);
    f->history.touched.items[r->site / 64] |= (uint64_t)1 << r->site % 64;
    f->history.touched.items[allocation_site / 64] |= (uint64_t)1 << allocation_site % 64;

    struct moment after = {p->position + 1, p->next_id, r->time_ns};
    count_under(f, allocator, t, after);
    if (kind == ALLOCATOR_HEAP_HANDLE) count_under(f, ALLOCATOR_HEAP, t, after);
}

static inline int fold_allocation(struct folder *f, struct progress *p, const struct record *r)
{
    f->kept.fates.items[p->next_id++ - f->window.start.next_id] = (struct fate){.site = r->site};
    count(f, p, r, r->site);
    uint32_t allocator = f->step->sites[r->site].allocator;
    struct extent block = {r->address, add_capped(r->address, r->size_bytes)};
    if (allocator_is_of_pages(&f->step->allocators[allocator]) || block.start == block.end) return 0;
    return extents_add(&f->used.by_allocator.items[allocator], block, max_u64(f->page_bytes, f->window.join_bytes),
                       f->err);
}

static inline int fold_free(struct folder *f, const struct progress *p, const struct record *r)
{
    struct moment start = f->window.start;
    bool is_older = r->id < start.next_id, is_in_snapshot = r->id < p->snapshot_next_id;
    struct fate *fate = is_older ? NULL : &f->kept.fates.items[r->id - start.next_id];
    uint32_t site = is_older ? f->far_sites.items[p->position - start.position] - 1 : fate->site;
    if (site >= f->step->site_count) return store_damaged(f->source, f->err, "a far free is missing");
    count(f, p, r, site);
    if (fate && !(r->kind & RECORD_LEAVES)) *fate = (struct fate){site, true, is_in_snapshot};
    bool is_plain = !is_older && !is_in_snapshot && !(r->kind & RECORD_LEAVES) &&
                    !allocator_is_of_pages(&f->step->allocators[f->step->sites[site].allocator]);
    return is_plain ? 0 : kept_add_free(f, r, p->position, site, is_in_snapshot);
}

static int fold_block(struct folder *f, struct progress *p, size_t index)
{
    const struct block_info *info = &f->step->blocks[index];
    TRY(store_read_blob(f->source, STMT_SELECT_BLOCK_DATA, f->window.block_number + index, &f->blocks.codec.blob,
                        f->err));
    TRY(store_decoded(f->source, block_decode(&f->blocks, info, f->step->site_count, BLOCK_WANT_ALL, f->err), f->err));
    f->removals.newest.size_bytes += f->blocks.codec.blob.count;
    uint64_t first_position = p->position;
    size_t record_count = min_u64(info->record_count, f->step->end.position - first_position);
    for (const struct record *r = f->blocks.records; r < f->blocks.records + record_count; r++, p->position++) {
        if (p->position >= p->edge_position || r->time_ns >= p->edge_ns) TRY(pass_edge(f, p, r->time_ns));
        f->last_ns = r->time_ns;
        TRY(r->kind & RECORD_FREE ? fold_free(f, p, r) : fold_allocation(f, p, r));
    }
    return kept_add_allocations(f, f->blocks.records, record_count, first_position);
}

static int fold_records(struct folder *f)
{
    const struct fold_step *step = f->step;
    struct progress p = {.position = f->window.start.position, .next_id = f->window.start.next_id};
    size_t id_count = 0;
    for (size_t i = 0; i < step->block_count; i++) id_count += step->blocks[i].allocation_count;
    TRY(array_reserve(&f->kept.fates, id_count, f->err));
    TRY(find_far_sites(f));
    TRY(anchors_find(f));
    TRY(history_thin(f));
    TRY(history_reopen(f));
    for (size_t i = 0; i < step->block_count; i++) TRY(fold_block(f, &p, i));
    if (p.position != step->end.position || p.next_id != step->end.next_id || f->last_ns >= step->end.time_ns)
        return store_damaged(f->source, f->err, "a mark lies outside its events");
    TRY(intervals_close(f));
    TRY(kept_save(f));
    TRY(used_save(f));
    /* This comes last, so that the chunk with the highest id is never one that is removed, and no id is used twice. */
    return history_close(f, p.position, 0, 0);
}

int folder_fold(struct folder *f, const struct fold_step *step, struct heapwire_error *err)
{
    f->step = step;
    f->err = err;
    struct window *w = &f->window;
    TRY(prepare(f));
    if (!window_is_folded(w))
        TRY(store_run(f->store, STMT_INSERT_NOTE, err, VALUES(value_text("requires"), value_text("folded"))));
    choose_steps(f);
    if (step->block_count) TRY(fold_records(f));

    struct window before = *w;
    uint64_t blocks_end = w->start.position;
    for (size_t i = 0; i < step->block_count; i++) blocks_end += step->blocks[i].record_count;
    w->block_number += step->block_count - (step->end.position < blocks_end);
    w->start = step->end;
    TRY(intervals_merge(f));
    TRY(removal_add_folded(f, &before));
    return window_write(f->store, w, err);
}
