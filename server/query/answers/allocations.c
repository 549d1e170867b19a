/* The flat lists, in any order and in bounded memory. */
#include "proto/base/numbers.h"
#include "server/query/answers/answers.h"
#include "server/query/engine/rows.h"

#define SORT(name) HEAPWIRE__ALLOCATIONS_QUERY__SORT__SORT_##name

/* A longer list in another order than time's takes a pass over the range for each stretch of this many rows. */
enum { MAX_SORTED_ROWS = 1 << 19, LEAST_SPARE_ROWS = 64, REVERSE_BLOCKS = 16 };

struct sorted_row {
    uint64_t key;
    struct row row;
};

struct lister {
    struct answer *a;
    const Heapwire__AllocationsQuery *options;
    uint64_t skip_count, send_count; /* Still to go. */
    struct sieve *by_size;           /* Of a list that is sorted by size. */
    ARRAY(struct sorted_row) rows;
    size_t keep_count;
    struct sorted_row after, before; /* A pass keeps only the rows between these. Id 0 stands for no bound. */
};

static int send_row(struct lister *l, const struct row *row)
{
    if (l->skip_count) {
        l->skip_count--;
        return 0;
    }
    if (l->send_count-- > 0) return rows_send_allocation(l->a, row, l->options->stacks);
    l->a->status.truncated = true;
    return SCAN_STOP;
}

static int send_scanned(void *list, const struct scanned *s)
{
    struct row row = row_of(s);
    return send_row(list, &row);
}

static int collect(void *list, const struct scanned *s)
{
    struct lister *l = list;
    return array_push(&l->rows, l->a->q->err, (struct sorted_row){.row = row_of(s)});
}

static int send_newest_first(struct lister *l, struct scan *scan, struct block_span all)
{
    for (size_t step = 1; all.end > all.first; step = min_u64(step * 2, REVERSE_BLOCKS)) {
        struct block_span last = {all.end - min_u64(step, all.end - all.first), all.end};
        all.end = last.first;
        TRY(scan_blocks(scan, last, collect, l));
        while (l->rows.count) {
            int rc = send_row(l, &l->rows.items[--l->rows.count].row);
            if (rc != 0) return rc;
        }
    }
    return 0;
}

/* Takes the blocks that lie wholly before the offset out of a list in time order. */
static int skip_blocks(struct lister *l, struct scan *scan, struct block_span *blocks)
{
    bool descending = l->options->descending;
    while (l->skip_count && blocks->first < blocks->end && scan_counts_quickly(scan)) {
        size_t block = descending ? blocks->end - 1 : blocks->first;
        uint64_t count;
        TRY(scan_count(scan, (struct block_span){block, block + 1}, &count));
        if (count > l->skip_count) break;
        l->skip_count -= count;
        blocks->first += !descending;
        blocks->end -= descending;
    }
    return 0;
}

static uint64_t key_of(const struct lister *l, const struct row *row)
{
    const struct view *v = l->a->q->view;
    const struct record *r = &row->record;
    uint32_t allocator = v->sites.items[r->site].allocator;
    bool is_custom = v->allocators.items[allocator].kind == ALLOCATOR_CUSTOM;
    switch (l->options->sort) {
    case SORT(SIZE): return r->size_bytes;
    case SORT(UNFREED_BYTES): return row->unfreed_bytes;
    case SORT(UNFREED_RESERVED_BYTES): return row->unfreed_reserved_bytes;
    case SORT(ADDRESS): return r->address;
    case SORT(THREAD): return r->thread;
    case SORT(ALLOCATOR): return l->a->q->view->allocators.ranks[allocator];
    case SORT(USER_DATA): return is_custom ? r->detail : 0;
    default: return is_custom ? 0 : r->detail >> 8; /* The protection and flags of a packed vm_call. */
    }
}

static int compare_rows(const void *left, const void *right)
{
    const struct sorted_row *a = left, *b = right;
    return a->key != b->key ? compare_u64(a->key, b->key) : compare_u64(a->row.record.id, b->row.record.id);
}

static void keep_first(struct lister *l)
{
    if (l->rows.count) qsort(l->rows.items, l->rows.count, sizeof *l->rows.items, compare_rows);
    if (l->rows.count < l->keep_count) return;
    l->rows.count = l->keep_count;
    l->before = l->rows.items[l->keep_count - 1];
    if (!l->by_size) return;
    /* The rest of the pass has higher ids, so one of the same size comes too late. */
    uint64_t size_bytes = l->before.row.record.size_bytes;
    if (l->options->descending)
        l->by_size->size_bytes.min = add_capped(size_bytes, 1);
    else
        l->by_size->size_bytes.max = max_u64(size_bytes, 1) - 1;
}

static int collect_first(void *list, const struct scanned *s)
{
    struct lister *l = list;
    struct sorted_row one = {.row = row_of(s)};
    one.key = l->options->descending ? ~key_of(l, &one.row) : key_of(l, &one.row);
    if (compare_rows(&one, &l->after) <= 0 || (l->before.row.record.id && compare_rows(&one, &l->before) > 0)) return 0;
    if (l->rows.count >= l->keep_count + l->keep_count / 2 + LEAST_SPARE_ROWS) keep_first(l);
    return array_push(&l->rows, l->a->q->err, one);
}

static int send_sorted(struct lister *l, struct scan *scan, struct block_span all)
{
    do {
        l->keep_count = min_u64(add_capped(l->skip_count, l->send_count), MAX_SORTED_ROWS) + 1;
        l->before = (struct sorted_row){0};
        l->rows.count = 0;
        if (l->by_size) {
            struct bounds sizes = l->a->q->selection.size_bytes;
            if (!l->after.row.record.id) TRY(scan_bound_sizes(scan, l->keep_count, l->options->descending, &sizes));
            sieve_restart(l->by_size, sizes);
        }
        TRY(scan_blocks(scan, all, collect_first, l));
        keep_first(l);
        for (size_t i = 0; i < l->rows.count; i++) {
            int rc = send_row(l, &l->rows.items[i].row);
            if (rc != 0) return rc;
        }
        l->after = l->before;
    } while (l->rows.count == l->keep_count);
    return 0;
}

int answer_allocations(struct answer *a, const Heapwire__Request *request)
{
    const Heapwire__AllocationsQuery *options = request->allocations;
    struct query *q = a->q;
    /* Allocators that were asked for by name have had their warning. */
    if (options->virtual_calls && !q->selection.names_allocators &&
        !(q->view->session.kinds & HEAPWIRE__CAPTURE_KIND__CAPTURE_VIRTUAL))
        TRY(view_warn(q->view, q->err, "virtual was not captured in this session"));
    struct scan *scan;
    bool is_by_size = options->sort == SORT(SIZE);
    TRY(scan_open(q,
                  (struct scan_options){.unfreed_only = options->unfreed_only,
                                        .virtual_calls = options->virtual_calls,
                                        .needs_sieve = is_by_size},
                  &scan));
    struct block_span all = blocks_between(&q->view->blocks, q->selection.from.position, q->selection.to.position);
    struct lister l = {.a = a,
                       .options = options,
                       .by_size = is_by_size ? scan_sieve(scan) : NULL,
                       .skip_count = options->offset,
                       .send_count = options->limit ? options->limit : UINT64_MAX};
    if (options->count) TRY(scan_count(scan, all, &a->status.total_count));
    if (options->sort == SORT(TIME)) TRY(skip_blocks(&l, scan, &all));
    int rc;
    if (options->sort != SORT(TIME))
        rc = send_sorted(&l, scan, all);
    else
        rc = options->descending ? send_newest_first(&l, scan, all) : scan_blocks(scan, all, send_scanned, &l);
    free(l.rows.items);
    return rc < 0 ? rc : 0;
}
