/* The counters. A block that lies within one bucket is taken from its summary, so the work follows the number of
 * buckets and not the length of the range. Summaries know only allocators, so any other filter means reading every
 * block up to the range's end that has a selected allocation, or a free of one. */
#include "proto/base/numbers.h"
#include "proto/base/search.h"
#include "proto/base/units.h"
#include "proto/estimate/estimate.h"
#include "server/query/answers/answers.h"
#include "server/query/answers/process_counters.h"
#include "server/query/engine/chosen.h"
#include "server/query/engine/unfreed.h"

enum { DEFAULT_BUCKETS = 60, MAX_BUCKETS = 100000, MAX_CELLS = 1 << 22 };
enum { ALLOCATIONS, FREES, USAGE, UNFREED_COUNT, UNFREED_BYTES, UNFREED_VARIANCE, COUNTERS };

struct series {
    uint64_t *values[COUNTERS]; /* NULL if the allocator is not shown. */
    uint64_t live_bytes, peak_bytes, peak_ns;
    size_t started_count; /* The buckets whose usage has been given its opening value. */
};

struct counters {
    struct query *q;
    struct series *series; /* By allocator. */
    size_t bucket_count;
    uint64_t bucket_ns;
    uint64_t *first_ids; /* By bucket, and one more. */
    size_t id_count;     /* Of those that are set. */
    size_t last_bucket;
    struct chosen *chosen; /* The allocations that pass the filters, whenever they were made. NULL for all. */
};

static int prepare_filters(struct counters *c)
{
    struct query *q = c->q;
    const struct view *v = q->view;
    if (!query_has_filters(q)) return 0;
    const struct selection *s = &q->selection;
    if (s->from.position < view_window_position(v))
        return view_refuse_folded(v, "the counters of anything but whole allocators in that range", q->err);
    TRY(scan_check_late_frees(q, s->from.position, s->to.position));
    struct chosen_options options = {*s, true, s->to.position, s->from.next_id};
    options.selection.from = (struct moment){.next_id = 1};
    return chosen_open(q, &options, &c->chosen);
}

static size_t bucket_of(const struct counters *c, uint64_t time_ns)
{
    uint64_t from_ns = c->q->selection.from.time_ns;
    return min_u64((max_u64(time_ns, from_ns) - from_ns) / c->bucket_ns, c->bucket_count - 1);
}

static void start_buckets(const struct counters *c, struct series *s, size_t count)
{
    if (!s->started_count) {
        s->peak_bytes = s->live_bytes;
        s->peak_ns = c->q->selection.from.time_ns;
    }
    while (s->started_count < count) s->values[USAGE][s->started_count++] = s->live_bytes;
}

static void note_usage(struct series *s, size_t bucket, uint64_t bytes, uint64_t time_ns)
{
    s->values[USAGE][bucket] = max_u64(s->values[USAGE][bucket], bytes);
    if (bytes <= s->peak_bytes) return;
    s->peak_bytes = bytes;
    s->peak_ns = time_ns;
}

static void enter_bucket(struct counters *c, size_t bucket, uint64_t next_id)
{
    while (c->id_count <= bucket) c->first_ids[c->id_count++] = next_id;
}

/* bucket is SIZE_MAX before the range, where only the usage is followed. */
static void add_summary(struct counters *c, size_t block, size_t bucket)
{
    const struct view *v = c->q->view;
    const struct block_entry *entry = &v->blocks.items[block];
    uint64_t fields[SUMMARY_FIELDS];
    for (size_t at = entry->summary_start; view_next_summary(v, block, &at, fields);) {
        struct series *s = &c->series[fields[SUMMARY_ALLOCATOR]];
        if (s->values[0] && bucket != SIZE_MAX) {
            start_buckets(c, s, bucket + 1);
            s->values[ALLOCATIONS][bucket] += fields[SUMMARY_ALLOCATIONS];
            s->values[FREES][bucket] += fields[SUMMARY_FREES];
            note_usage(s, bucket, fields[SUMMARY_PEAK_BYTES], entry->info.first_ns + fields[SUMMARY_PEAK_TIME]);
        }
        s->live_bytes = fields[SUMMARY_END_BYTES];
    }
}

/* Adds records for as long as they are of the first one's allocator, and returns the next. It sums in local variables,
 * which is several times as fast as in the series. */
__attribute__((always_inline)) static inline const struct record *
add_run(struct counters *c, struct series *s, struct record_span span, size_t bucket, bool is_sampled)
{
    const struct site *sites = c->q->view->sites.items;
    const struct record *r = span.next;
    uint32_t allocator = sites[r->site].allocator;
    uint64_t live_bytes = s->live_bytes, high_bytes = 0, high_ns = 0, allocation_count = 0, free_count = 0;
    for (; r < span.end && sites[r->site].allocator == allocator; r++) {
        if (c->chosen && !chosen_has(c->chosen, r)) continue;
        struct tally t = tally_record(r->kind, is_sampled ? view_weigh(c->q->view, r->site, r->id, r->size_bytes)
                                                          : weight_exact(r->size_bytes));
        live_bytes += t.live_bytes;
        allocation_count += t.allocation_count;
        free_count += t.free_count;
        high_ns = live_bytes > high_bytes ? r->time_ns : high_ns;
        high_bytes = max_u64(high_bytes, live_bytes);
    }
    if (s->values[0] && bucket != SIZE_MAX) {
        start_buckets(c, s, bucket + 1);
        s->values[ALLOCATIONS][bucket] += allocation_count;
        s->values[FREES][bucket] += free_count;
        note_usage(s, bucket, high_bytes, high_ns);
    }
    s->live_bytes = live_bytes;
    return r;
}

static const struct record *add_weighed_run(struct counters *c, struct series *s, struct record_span span,
                                            size_t bucket)
{
    return c->q->view->session.sample_bytes ? add_run(c, s, span, bucket, true) : add_run(c, s, span, bucket, false);
}

static void add_records(struct counters *c, struct record_span span, size_t bucket)
{
    const struct view *v = c->q->view;
    while (span.next < span.end) {
        uint32_t allocator = v->sites.items[span.next->site].allocator;
        if (v->allocators.items[allocator].kind == ALLOCATOR_HEAP_HANDLE)
            add_weighed_run(c, &c->series[ALLOCATOR_HEAP], span, bucket);
        span.next = add_weighed_run(c, &c->series[allocator], span, bucket);
    }
}

static int add_kept(void *counters, struct record_span records)
{
    add_records(counters, records, SIZE_MAX);
    return 0;
}

/* The intervals before the window are taken as the summaries of blocks are, but cannot be divided. */
static int add_folded(struct counters *c)
{
    struct query *q = c->q;
    struct view *v = q->view;
    if (c->chosen) return view_visit_kept(v, add_kept, c, q->err);
    const struct folded_counters *all = &v->folded.counters;
    uint64_t from = q->selection.from.position, to = q->selection.to.position;
    for (size_t i = 0, next = 0; i < all->count && all->items[i].position < to; i++) {
        const struct folded_counter *row = &all->items[i];
        while (next < all->count && all->items[next].position <= row->position) next++;
        uint64_t end = next < all->count ? all->items[next].position : view_window_position(v);
        size_t bucket = bucket_of(c, row->first_ns);
        if (end > from && (row->position < from || end > to || bucket != bucket_of(c, row->last_ns)))
            return view_refuse_folded(v, "the counters at the ends of that range", q->err);
        struct series *s = &c->series[row->allocator];
        if (end > from) enter_bucket(c, bucket, row->next_id);
        if (end > from && s->values[0]) {
            start_buckets(c, s, bucket + 1);
            s->values[ALLOCATIONS][bucket] += row->allocation_count;
            s->values[FREES][bucket] += row->free_count;
            note_usage(s, bucket, row->peak_bytes, row->peak.time_ns);
        }
        s->live_bytes = row->end_bytes;
    }
    return 0;
}

static int add_block(struct counters *c, size_t block)
{
    struct query *q = c->q;
    struct view *v = q->view;
    const struct block_info *info = &v->blocks.items[block].info;
    uint64_t from = q->selection.from.position, to = q->selection.to.position;
    uint64_t start = blocks_start(&q->view->blocks, block), end = start + info->record_count;
    size_t bucket = bucket_of(c, info->first_ns);
    bool has_any = true;
    if (c->chosen) TRY(chosen_enter(c->chosen, block, &has_any));
    bool is_in_one_bucket = start >= from && end <= to && bucket == bucket_of(c, info->last_ns);
    if ((!c->chosen || !has_any) && (end <= from || is_in_one_bucket)) {
        if (is_in_one_bucket) enter_bucket(c, bucket, info->first_id);
        if (has_any) add_summary(c, block, is_in_one_bucket ? bucket : SIZE_MAX);
        return 0;
    }

    TRY(query_progress(q, "reading events", block, blocks_between(&v->blocks, 0, to).end));
    TRY(view_read_block(v, block, BLOCK_WANT_TIMES, q->err));
    add_records(c, blocks_records(&v->blocks, block, 0, from), SIZE_MAX);
    struct moment at = start < from ? q->selection.from : (struct moment){start, info->first_id, 0};
    for (end = min_u64(end, to); at.position < end;) {
        bucket = bucket_of(c, v->blocks.reader.records[at.position - start].time_ns);
        struct moment edge = {.position = end};
        if (bucket < bucket_of(c, info->last_ns))
            edge = blocks_find_time(&v->blocks, block, q->selection.from.time_ns + (bucket + 1) * c->bucket_ns);
        enter_bucket(c, bucket, at.next_id);
        add_records(c, blocks_records(&v->blocks, block, at.position, min_u64(edge.position, end)), bucket);
        at = edge;
    }
    return 0;
}

static void add_part_to(struct series *s, size_t bucket, struct totals t)
{
    if (!s->values[0]) return;
    s->values[UNFREED_COUNT][bucket] += t.unfreed_count;
    s->values[UNFREED_BYTES][bucket] += t.unfreed_bytes;
    s->values[UNFREED_VARIANCE][bucket] += t.variance.unfreed_bytes;
}

static void add_part(void *counters, const struct live_part *part)
{
    struct counters *c = counters;
    const struct view *v = c->q->view;
    size_t bucket = c->last_bucket;
    if (c->chosen && !chosen_is_unfreed(c->chosen, part->id)) return;
    if (part->id < c->first_ids[bucket] || part->id >= c->first_ids[bucket + 1]) {
        SEARCH(bucket, c->bucket_count - 1, c->first_ids[bucket + 1] <= part->id);
        c->last_bucket = bucket;
    }
    uint32_t allocator = v->sites.items[part->site].allocator;
    struct totals t = unfreed_totals(v, part);
    add_part_to(&c->series[allocator], bucket, t);
    if (v->allocators.items[allocator].kind == ALLOCATOR_HEAP_HANDLE)
        add_part_to(&c->series[ALLOCATOR_HEAP], bucket, t);
}

static int make_series(struct counters *c)
{
    struct query *q = c->q;
    const struct view *v = q->view;
    TRY(arena_new(&q->arena, c->first_ids, c->bucket_count + 1, q->err));
    TRY(arena_new(&q->arena, c->series, v->allocators.count, q->err));
    for (size_t id = 0, cell_count = 0; id < v->allocators.count; id++) {
        if (!q->selection.allocators[id] || !answer_lists_allocator(v, (uint32_t)id)) continue;
        cell_count += c->bucket_count;
        if (cell_count > MAX_CELLS)
            return error_set(q->err, HEAPWIRE_ELIMIT, "allocators times buckets is over %d: choose fewer of either",
                             MAX_CELLS);
        for (int i = 0; i < COUNTERS; i++) TRY(arena_new(&q->arena, c->series[id].values[i], c->bucket_count, q->err));
    }
    return 0;
}

/* Only at the allocator's own peak is the variance of the live bytes known. */
static uint64_t usage_error(const struct counters *c, const struct allocator *allocator, uint64_t live_bytes)
{
    const struct sampling *sampling = &c->q->view->facts.sampling;
    return !c->chosen && live_bytes == allocator->peak_bytes
               ? sampling_peak_error(sampling, allocator, allocator->peak_variance)
               : sampling_usage_error(sampling, allocator, live_bytes);
}

static int add_errors(const struct counters *c, uint32_t id, Heapwire__Counters *out)
{
    const struct view *v = c->q->view;
    const struct allocator *allocator = &v->allocators.items[id];
    out->peak_bytes_error = usage_error(c, allocator, out->peak_bytes);
    out->n_memory_usage_error = out->n_unfreed_bytes_error = c->bucket_count;
    TRY(arena_new(&c->q->arena, out->memory_usage_error, c->bucket_count, c->q->err));
    TRY(arena_new(&c->q->arena, out->unfreed_bytes_error, c->bucket_count, c->q->err));
    for (size_t i = 0; i < c->bucket_count; i++) {
        out->memory_usage_error[i] = usage_error(c, allocator, out->memory_usage[i]);
        out->unfreed_bytes_error[i] =
            noise_error(noise_of_bytes(v->session.sample_bytes, c->series[id].values[UNFREED_VARIANCE][i]));
    }
    return 0;
}

static int send_series(struct answer *a, struct counters *c, uint32_t id)
{
    struct series *s = &c->series[id];
    struct allocator *allocator = &c->q->view->allocators.items[id];
    start_buckets(c, s, c->bucket_count);
    Heapwire__Counters *out;
    TRY(answer_add(a, counters, out, c->bucket_count * COUNTERS * VARINT_MAX_BYTES + strlen(allocator->name)));
    out->allocator = allocator->text;
    out->name = answer_allocator_name(allocator);
    out->peak_bytes = s->peak_bytes;
    out->peak_ns = s->peak_ns;
    out->allocation_count = s->values[ALLOCATIONS];
    out->free_count = s->values[FREES];
    out->memory_usage = s->values[USAGE];
    out->unfreed_count = s->values[UNFREED_COUNT];
    out->unfreed_bytes = s->values[UNFREED_BYTES];
    out->n_allocation_count = out->n_free_count = out->n_memory_usage = out->n_unfreed_count = out->n_unfreed_bytes =
        c->bucket_count;
    return view_interval(c->q->view, id) ? add_errors(c, id, out) : 0;
}

/* Whether the counters can be divided at that time, whatever happened around it. */
static bool is_edge(const struct view *v, uint64_t time_ns)
{
    return time_ns >= v->session.window_from_ns || time_ns % v->session.counter_step_ns == 0;
}

/* Before the window, a bucket has to be made of whole steps. So there may be fewer than were asked for. */
static int choose_buckets(struct counters *c, size_t wanted_count)
{
    struct query *q = c->q;
    const struct selection *s = &q->selection;
    uint64_t span_ns = s->to.time_ns > s->from.time_ns ? s->to.time_ns - s->from.time_ns : 1;
    c->bucket_count = wanted_count;
    c->bucket_ns = (span_ns - 1) / wanted_count + 1;
    if (s->from.time_ns >= q->view->session.window_from_ns || wanted_count == 1) return 0;
    uint64_t step_ns = q->view->session.counter_step_ns;
    c->bucket_ns =
        is_edge(q->view, s->from.time_ns) ? add_capped(c->bucket_ns, step_ns - 1) / step_ns * step_ns : span_ns;
    c->bucket_count = (span_ns - 1) / c->bucket_ns + 1;
    if (c->bucket_count == wanted_count) return 0;
    char step[UNITS_TEXT_BYTES];
    return view_warn(q->view, q->err,
                     "this has %zu of the %zu buckets asked for: before the window, counters can be divided only at "
                     "multiples of %s",
                     c->bucket_count, wanted_count, units_format_exact_time(step, step_ns));
}

static int count(struct counters *c)
{
    struct query *q = c->q;
    const struct selection *s = &q->selection;
    TRY(prepare_filters(c));
    TRY(add_folded(c));
    for (size_t block = q->view->folded.block_count; blocks_start(&q->view->blocks, block) < s->to.position; block++)
        TRY(add_block(c, block));
    enter_bucket(c, c->bucket_count, s->to.next_id);
    return unfreed_visit(q, s->from.next_id, s->to.next_id, add_part, c);
}

int answer_counters(struct answer *a, const Heapwire__Request *request)
{
    const Heapwire__CountersQuery *options = request->counters;
    struct query *q = a->q;
    const struct selection *s = &q->selection;
    const struct view *v = q->view;
    if (options->bucket_count > MAX_BUCKETS)
        return error_set(q->err, HEAPWIRE_EINVALID, "%u buckets are too many: the limit is %d", options->bucket_count,
                         MAX_BUCKETS);
    struct counters c = {.q = q};
    TRY(choose_buckets(&c, options->bucket_count ? options->bucket_count : DEFAULT_BUCKETS));
    a->status.bucket_ns = c.bucket_ns;
    TRY(make_series(&c));
    int rc = count(&c);
    chosen_close(c.chosen);
    TRY(rc);
    for (size_t i = 0; i < v->allocators.count; i++)
        if (c.series[v->allocators.order[i]].values[0]) TRY(send_series(a, &c, v->allocators.order[i]));
    if (is_edge(v, s->from.time_ns) && is_edge(v, s->to.time_ns)) return answer_process_counters(a, c.bucket_count);
    return view_warn(q->view, q->err,
                     "resident and private memory are left out: the range has an end between their folded samples");
}
