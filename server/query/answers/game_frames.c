/* Totals for each of the title's frames. */
#include "proto/base/numbers.h"
#include "proto/base/search.h"
#include "server/query/answers/answers.h"
#include "server/query/engine/moments.h"
#include "server/query/engine/scan.h"
#include "server/query/engine/unfreed.h"

#define SORT(name) HEAPWIRE__FRAMES_QUERY__SORT__SORT_##name

enum { MAX_CELLS = 1 << 23, CELL_BYTES = 96 };

struct game_frame {
    uint64_t number, duration_ns, wait_ns, sort_key;
    struct moment start;
    uint32_t first_cell, cell_count;
    bool is_open;
};

/* What one allocator did in one frame. A frame's cells are in the order that answers list allocators. */
struct cell {
    uint32_t rank;
    struct totals totals;
};

struct game_frames {
    struct query *q;
    ARRAY(struct game_frame) list;
    struct moment end; /* Of the last one in the list. */
    ARRAY(struct cell) cells;
    uint32_t *cell_by_id; /* By allocator: its newest cell plus 1. */
    size_t current;       /* The frame that is being added up. */
};

static int by_start(const void *left, const void *right)
{
    const struct game_frame *a = left, *b = right;
    int order = moment_is_before(b->start, a->start) - moment_is_before(a->start, b->start);
    return order ? order : compare_u64(a->number, b->number);
}

/* Two threads can number frames in one order and record them in the other, hence the sort. */
static int read_starts(struct game_frames *f)
{
    struct query *q = f->q;
    const struct selection *s = &q->selection;
    struct cursor c = store_query(q->view->store, STMT_SELECT_FRAMES, q->err, VALUES(value_number(s->from.position)));
    while (cursor_next(&c)) {
        struct game_frame frame = {.number = cursor_number(&c, 3), .start = cursor_moment(&c)};
        if (moment_is_before(frame.start, s->from) || !moment_is_before(frame.start, s->horizon)) continue;
        c.rc = f->list.count < MAX_CELLS
                   ? array_push(&f->list, q->err, frame)
                   : error_set(q->err, HEAPWIRE_ELIMIT, "over %d frames follow the range's start", MAX_CELLS);
    }
    TRY(cursor_close(&c));
    if (f->list.count) qsort(f->list.items, f->list.count, sizeof *f->list.items, by_start);
    return 0;
}

/* Keeps the first max_count of the frames that start in the range, and returns how many start there in *count. */
static int choose_frames(struct game_frames *f, uint64_t max_count, uint64_t *count)
{
    struct query *q = f->q;
    TRY(read_starts(f));
    f->end = q->selection.from;
    for (*count = 0; *count < f->list.count; ++*count) {
        struct game_frame *frame = &f->list.items[*count];
        if (!moment_is_before(frame->start, q->selection.to)) break;
        if (*count >= max_count) continue;
        frame->is_open = *count + 1 == f->list.count;
        f->end = frame->is_open ? q->selection.horizon : frame[1].start;
        TRY(query_check_moment(q, frame->start));
        TRY(query_check_moment(q, f->end));
        if (f->end.next_id < frame->start.next_id)
            return store_damaged(q->view->store, q->err, "its frames are out of order");
        frame->duration_ns = f->end.time_ns - min_u64(frame->start.time_ns, f->end.time_ns);
    }
    f->list.count = min_u64(*count, max_count);
    return 0;
}

/* The waits come by their start. Where several threads waited at once, the time counts once. */
static int add_waits(struct game_frames *f)
{
    struct cursor c = store_query(f->q->view->store, STMT_SELECT_WAITS, f->q->err, NO_VALUES);
    uint64_t counted_to_ns = 0;
    for (size_t at = 0; at < f->list.count && cursor_next(&c);) {
        uint64_t from_ns = max_u64(cursor_number(&c, 0), counted_to_ns);
        counted_to_ns = max_u64(cursor_number(&c, 1), from_ns);
        for (; at < f->list.count; at++) {
            struct game_frame *frame = &f->list.items[at];
            uint64_t start_ns = max_u64(frame->start.time_ns, from_ns);
            uint64_t end_ns = frame->start.time_ns + frame->duration_ns;
            frame->wait_ns += max_u64(min_u64(end_ns, counted_to_ns), start_ns) - start_ns;
            if (end_ns > counted_to_ns) break;
        }
    }
    return cursor_close(&c);
}

static int by_rank(const void *left, const void *right)
{
    return compare_u64(((const struct cell *)left)->rank, ((const struct cell *)right)->rank);
}

static int add_to_cell(struct game_frames *f, uint32_t allocator, struct totals more)
{
    struct game_frame *frame = &f->list.items[f->current];
    uint32_t *number = &f->cell_by_id[allocator];
    if (*number <= frame->first_cell) {
        if (f->cells.count == MAX_CELLS)
            return error_set(f->q->err, HEAPWIRE_ELIMIT, "frames times allocators is over %d: choose fewer of either",
                             MAX_CELLS);
        TRY(array_push(&f->cells, f->q->err, (struct cell){.rank = f->q->view->allocators.ranks[allocator]}));
        *number = (uint32_t)f->cells.count;
        frame->cell_count++;
    }
    totals_add(&f->cells.items[*number - 1].totals, more);
    return 0;
}

static bool counts_under_heap(const struct query *q, uint32_t allocator)
{
    return q->view->allocators.items[allocator].kind == ALLOCATOR_HEAP_HANDLE &&
           q->selection.allocators[ALLOCATOR_HEAP];
}

/* Allocations come in order. */
static inline int add_allocation(struct game_frames *f, const struct record *r, struct totals one)
{
    while (f->current + 1 < f->list.count && f->list.items[f->current + 1].start.next_id <= r->id)
        f->list.items[++f->current].first_cell = (uint32_t)f->cells.count;
    uint32_t allocator = f->q->view->sites.items[r->site].allocator;
    TRY(add_to_cell(f, allocator, one));
    return counts_under_heap(f->q, allocator) ? add_to_cell(f, ALLOCATOR_HEAP, one) : 0;
}

static int add_scanned(void *frames, const struct scanned *s)
{
    struct game_frames *f = frames;
    return add_allocation(f, s->record, scanned_totals(f->q->view, s));
}

static int add_blocks(struct game_frames *f)
{
    struct query *q = f->q;
    uint64_t from = q->selection.from.position, to = q->selection.to.position;
    struct block_span blocks = blocks_between(&q->view->blocks, from, to);
    for (size_t block = blocks.first; block < blocks.end; block++) {
        TRY(query_progress(q, "reading events", block - blocks.first, blocks.end - blocks.first));
        TRY(view_read_block(q->view, block, 0, q->err));
        for (struct record_span r = blocks_records(&q->view->blocks, block, from, to); r.next < r.end; r.next++)
            if (!(r.next->kind & RECORD_FREE) && query_selects_site(q, r.next->site))
                TRY(add_allocation(
                    f, r.next,
                    totals_of_allocation(view_weigh(q->view, r.next->site, r.next->id, r.next->size_bytes))));
    }
    return 0;
}

static void add_part_to(const struct game_frames *f, const struct game_frame *frame, uint32_t allocator,
                        const struct live_part *part)
{
    struct cell *cell = frame->cell_count
                            ? bsearch(&(struct cell){.rank = f->q->view->allocators.ranks[allocator]},
                                      f->cells.items + frame->first_cell, frame->cell_count, sizeof *cell, by_rank)
                            : NULL;
    if (cell) totals_add(&cell->totals, unfreed_totals(f->q->view, part));
}

static void add_part(void *frames, const struct live_part *part)
{
    const struct game_frames *f = frames;
    if (!query_selects_site(f->q, part->site)) return;
    size_t at;
    SEARCH(at, f->list.count - 1, f->list.items[at + 1].start.next_id <= part->id);
    const struct game_frame *frame = &f->list.items[at];
    uint32_t allocator = f->q->view->sites.items[part->site].allocator;
    add_part_to(f, frame, allocator, part);
    if (counts_under_heap(f->q, allocator)) add_part_to(f, frame, ALLOCATOR_HEAP, part);
}

/* The selection's range has to be that of the frames. */
static int add_allocations(struct game_frames *f)
{
    struct query *q = f->q;
    const struct view *v = q->view;
    TRY(arena_new(&q->arena, f->cell_by_id, v->allocators.count, q->err));

    TRY(q->selection.needs_scan ? scan_all(q, (struct scan_options){0}, add_scanned, f) : add_blocks(f));
    for (const struct game_frame *frame = f->list.items; frame < array_end(&f->list); frame++)
        if (frame->cell_count > 1)
            qsort(f->cells.items + frame->first_cell, frame->cell_count, sizeof *f->cells.items, by_rank);
    if (q->selection.needs_scan) return 0;
    return unfreed_visit(q, q->selection.from.next_id, q->selection.to.next_id, add_part, f);
}

static uint64_t figure_of(const struct totals *t, Heapwire__FramesQuery__Sort sort)
{
    switch (sort) {
    case SORT(ALLOCATION_COUNT): return t->count;
    case SORT(ALLOCATED_BYTES): return t->bytes;
    case SORT(UNFREED_COUNT): return t->unfreed_count;
    case SORT(UNFREED_BYTES): return t->unfreed_bytes;
    default: return 0;
    }
}

static int largest_first(const void *left, const void *right)
{
    const struct game_frame *a = left, *b = right;
    return a->sort_key != b->sort_key ? compare_u64(b->sort_key, a->sort_key) : by_start(a, b);
}

static void sort_frames(struct game_frames *f, Heapwire__FramesQuery__Sort sort)
{
    for (struct game_frame *frame = f->list.items; frame < array_end(&f->list); frame++) {
        frame->sort_key = sort == SORT(DURATION) ? frame->duration_ns : sort == SORT(WAIT) ? frame->wait_ns : 0;
        for (uint32_t i = 0; i < frame->cell_count; i++)
            frame->sort_key = max_u64(frame->sort_key, figure_of(&f->cells.items[frame->first_cell + i].totals, sort));
    }
    qsort(f->list.items, f->list.count, sizeof *f->list.items, largest_first);
}

static int send_frame(struct answer *a, const struct game_frames *f, const struct game_frame *frame)
{
    struct view *v = a->q->view;
    Heapwire__FrameTotals *out;
    TRY(answer_add(a, frame_totals, out, (size_t)frame->cell_count * CELL_BYTES));
    out->frame = frame->number;
    out->time_ns = frame->start.time_ns;
    out->duration_ns = frame->duration_ns;
    out->wait_ns = frame->wait_ns;
    out->open = frame->is_open;
    Heapwire__AllocatorTotals *entries;
    TRY(arena_new(&a->arena, entries, frame->cell_count, a->q->err));
    TRY(arena_new(&a->arena, out->allocators, frame->cell_count, a->q->err));
    for (; out->n_allocators < frame->cell_count; out->n_allocators++) {
        const struct cell *cell = &f->cells.items[frame->first_cell + out->n_allocators];
        struct allocator *allocator = &v->allocators.items[v->allocators.order[cell->rank]];
        Heapwire__AllocatorTotals *entry = out->allocators[out->n_allocators] = &entries[out->n_allocators];
        heapwire__allocator_totals__init(entry);
        entry->allocator = allocator->text;
        entry->name = answer_allocator_name(allocator);
        a->page_bytes += strlen(entry->name);
        TRY(answer_make_totals(a, v->allocators.order[cell->rank], &cell->totals, false, &entry->totals));
    }
    return 0;
}

static int answer_with(struct answer *a, struct game_frames *f, const Heapwire__FramesQuery *options)
{
    struct selection *s = &a->q->selection;
    uint64_t limit = options->limit ? options->limit : UINT64_MAX;
    TRY(choose_frames(f, options->sort == SORT(FRAME) ? limit : UINT64_MAX, &a->status.total_count));
    a->status.truncated = limit < a->status.total_count;
    if (!f->list.count) return 0;
    TRY(add_waits(f));
    if (!options->times_only) {
        struct moment from = s->from, to = s->to;
        s->from = f->list.items[0].start;
        s->to = f->end;
        TRY(add_allocations(f));
        s->from = from;
        s->to = to;
    }
    if (options->sort != SORT(FRAME)) sort_frames(f, options->sort);
    for (size_t i = 0; i < min_u64(f->list.count, limit); i++) TRY(send_frame(a, f, &f->list.items[i]));
    return 0;
}

int answer_game_frames(struct answer *a, const Heapwire__Request *request)
{
    const Heapwire__FramesQuery *options = request->frames;
    if (options->times_only && options->sort > SORT(WAIT))
        return error_set(a->q->err, HEAPWIRE_EINVALID, "times_only leaves out the figure that is to be sorted by");
    /* A title can go through many frames without a record. */
    if (add_capped(a->q->selection.from.time_ns, 1) < a->q->view->session.window_from_ns)
        return view_refuse_folded(a->q->view, "the frames of that range", a->q->err);
    struct game_frames f = {.q = a->q};
    int rc = answer_with(a, &f, options);
    free(f.list.items);
    free(f.cells.items);
    return rc;
}
