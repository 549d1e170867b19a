/* Totals, and the most blocks that were live at once, per size class. */
#include <inttypes.h>

#include "proto/base/numbers.h"
#include "proto/base/search.h"
#include "server/query/answers/answers.h"
#include "server/query/engine/replay.h"
#include "server/query/engine/scan.h"

enum { MAX_GIVEN_CLASSES = 1024, FIRST_POWER = 8, MAX_POWERS = 64 };

struct size_class {
    struct totals totals;
    uint64_t live_count, peak_count, largest_bytes;
    uint32_t allocator_rank, index;
};

struct sizes {
    struct replay replay;
    uint64_t *max_sizes; /* By class. The last is UINT64_MAX. */
    size_t max_size_count;
    ARRAY(struct size_class) classes;
    struct map by_key;      /* By allocator and class: the index in `classes` plus 1. */
    struct map taken_bytes; /* By id, of the allocations that are freed in part. */
};

static int make_max_sizes(struct sizes *s, const Heapwire__SizesQuery *options)
{
    struct query *q = s->replay.q;
    if (options->n_max_sizes > MAX_GIVEN_CLASSES)
        return error_set(q->err, HEAPWIRE_EINVALID, "%zu size classes are too many: the limit is %d",
                         options->n_max_sizes, MAX_GIVEN_CLASSES);
    TRY(arena_new(&q->arena, s->max_sizes, options->n_max_sizes + MAX_POWERS, q->err));
    uint64_t last = 0;
    for (size_t i = 0; i < options->n_max_sizes; i++) {
        if (i && options->max_sizes[i] <= last)
            return error_set(q->err, HEAPWIRE_EINVALID, "size classes must rise, and %" PRIu64 " follows %" PRIu64,
                             options->max_sizes[i], last);
        last = s->max_sizes[s->max_size_count++] = options->max_sizes[i];
    }
    for (uint64_t power = FIRST_POWER; power; power <<= 1)
        if (power > last) s->max_sizes[s->max_size_count++] = power;
    s->max_sizes[s->max_size_count++] = UINT64_MAX;
    return 0;
}

/* *out lasts until the next call. */
static inline int find_class(struct sizes *s, uint32_t site, uint64_t size_bytes, struct size_class **out)
{
    struct query *q = s->replay.q;
    size_t index;
    SEARCH(index, s->max_size_count, s->max_sizes[index] < size_bytes);
    uint32_t rank = q->view->allocators.ranks[replay_listed_allocator(q, site)];
    uint64_t key = (uint64_t)rank << 32 | index, number = map_get(&s->by_key, key);
    if (!number) {
        TRY(array_push(&s->classes, q->err, (struct size_class){.allocator_rank = rank, .index = (uint32_t)index}));
        TRY(map_put(&s->by_key, key, number = s->classes.count, q->err));
    }
    *out = &s->classes.items[number - 1];
    return 0;
}

__attribute__((always_inline)) static inline int add_record(struct sizes *s, const struct record *r,
                                                            struct weight weight)
{
    struct tally t = tally_record(r->kind, weight);
    uint64_t size_bytes = r->size_bytes;
    if (r->kind & RECORD_FREE && r->kind & RECORD_PART) {
        if (r->kind & RECORD_LATE) return 0;
        /* The free that ends an allocation has only the last of its bytes. */
        size_bytes += map_get(&s->taken_bytes, r->id);
        if (!t.live_count) return size_bytes ? map_put(&s->taken_bytes, r->id, size_bytes, s->replay.q->err) : 0;
        map_remove(&s->taken_bytes, r->id);
    }
    struct size_class *c;
    TRY(find_class(s, r->site, size_bytes, &c));
    c->totals.count += t.allocation_count;
    c->totals.bytes += t.allocated_bytes;
    if (weight.count_variance | weight.bytes_variance && t.allocation_count)
        per_total_add(&c->totals.variance, totals_of_allocation(weight).variance);
    c->largest_bytes = max_u64(c->largest_bytes, size_bytes);
    c->live_count += t.live_count;
    c->peak_count = max_u64(c->peak_count, c->live_count);
    return 0;
}

static int add_records(void *sizes, struct record_span records)
{
    struct sizes *s = sizes;
    for (const struct record *r = records.next; r < records.end; r++)
        if (replay_selects(&s->replay, r)) TRY(add_record(s, r, weight_exact(r->size_bytes)));
    return 0;
}

static int add_samples(void *sizes, struct record_span records)
{
    struct sizes *s = sizes;
    for (const struct record *r = records.next; r < records.end; r++)
        if (replay_selects(&s->replay, r))
            TRY(add_record(s, r, view_weigh(s->replay.q->view, r->site, r->id, r->size_bytes)));
    return 0;
}

static int add_unfreed(void *sizes, const struct scanned *one)
{
    struct sizes *s = sizes;
    const struct record *r = one->record;
    struct size_class *c;
    TRY(find_class(s, r->site, r->size_bytes, &c));
    totals_add(&c->totals,
               totals_of_unfreed(view_weigh(s->replay.q->view, r->site, r->id, one->outcome.unfreed_bytes), true));
    return 0;
}

static int by_allocator_and_size(const void *left, const void *right)
{
    const struct size_class *a = left, *b = right;
    int order = compare_u64(a->allocator_rank, b->allocator_rank);
    return order ? order : compare_u64(a->index, b->index);
}

static int send_classes(struct answer *a, struct sizes *s)
{
    struct allocators *all = &a->q->view->allocators;
    if (s->classes.count) qsort(s->classes.items, s->classes.count, sizeof *s->classes.items, by_allocator_and_size);
    a->status.total_count = s->classes.count;
    for (const struct size_class *c = s->classes.items; c < array_end(&s->classes); c++) {
        struct allocator *allocator = &all->items[all->order[c->allocator_rank]];
        Heapwire__SizeClass *out;
        TRY(answer_add(a, size_classes, out, strlen(allocator->name)));
        out->allocator = allocator->text;
        out->name = answer_allocator_name(allocator);
        out->min_size = c->index ? s->max_sizes[c->index - 1] + 1 : 0;
        out->max_size = s->max_sizes[c->index];
        out->largest_size = c->largest_bytes;
        out->peak_count = c->peak_count;
        TRY(answer_make_totals(a, all->order[c->allocator_rank], &c->totals, false, &out->totals));
    }
    return 0;
}

int answer_sizes(struct answer *a, const Heapwire__Request *request)
{
    struct query *q = a->q;
    struct sizes s = {.replay.q = q};
    TRY(make_max_sizes(&s, request->sizes));
    int rc = replay_open(q, &s.replay);
    if (rc == 0)
        rc = replay_records(&s.replay, q->selection.from.position, q->selection.to.position, 0,
                            q->view->session.sample_bytes ? add_samples : add_records, &s);
    replay_close(&s.replay);
    if (rc == 0) rc = scan_all(q, (struct scan_options){.unfreed_only = true}, add_unfreed, &s);
    if (rc == 0) rc = send_classes(a, &s);
    free(s.classes.items);
    map_free(&s.by_key);
    map_free(&s.taken_bytes);
    return rc;
}
