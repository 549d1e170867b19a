/* The pages that live blocks pin, and the gaps between those blocks. docs/tuning.md has the rules. */
#include "proto/base/numbers.h"
#include "server/query/answers/answers.h"
#include "server/query/engine/exactness.h"
#include "server/query/layout/layout.h"

struct pins {
    uint64_t live_count, live_bytes, pinned_bytes, unused_bytes, shared_unused_bytes;
    uint64_t open_page_bytes; /* Its live ones in that page. */
    uint32_t site;
};

struct gaps {
    uint64_t count, total_bytes, largest_bytes, at_end_bytes;
};

struct fragmentation {
    struct query *q;
    bool *listed; /* By allocator. */
    struct layout *layouts;
    uint32_t *merged_sites;
    struct pins *by_site;
    uint32_t *page_sites; /* Those with selected bytes in the open page. */
};

/* The live bytes of one page, as far as the pieces so far go. */
struct page {
    uint64_t number, live_bytes, selected_bytes;
    size_t site_count;
};

static void pin(struct pins *p, uint64_t pinned_bytes, uint64_t live_bytes)
{
    p->pinned_bytes = add_capped(p->pinned_bytes, pinned_bytes);
    p->unused_bytes += pinned_bytes - live_bytes;
}

static void close_page(struct fragmentation *f, struct pins *sum, const struct page *page)
{
    if (!page->selected_bytes) return;
    uint64_t page_bytes = f->q->view->facts.page_bytes;
    pin(sum, page_bytes, page->selected_bytes);
    for (size_t i = 0; i < page->site_count; i++) {
        struct pins *own = &f->by_site[f->page_sites[i]];
        if (own->open_page_bytes == page->live_bytes)
            pin(own, page_bytes, page->live_bytes);
        else
            own->shared_unused_bytes += (page_bytes - page->live_bytes) * own->open_page_bytes / page->live_bytes;
        own->open_page_bytes = 0;
    }
}

/* The bytes lie in one page, which is the open one or a later one. */
static void add_to_page(struct fragmentation *f, struct pins *sum, struct page *page, const struct piece *piece,
                        struct extent bytes)
{
    uint64_t number = bytes.start / f->q->view->facts.page_bytes;
    if (page->number != number) {
        close_page(f, sum, page);
        *page = (struct page){.number = number};
    }
    page->live_bytes += bytes.end - bytes.start;
    if (!piece->is_selected) return;
    uint32_t site = f->merged_sites[piece->site];
    if (!f->by_site[site].open_page_bytes) f->page_sites[page->site_count++] = site;
    f->by_site[site].open_page_bytes += bytes.end - bytes.start;
    page->selected_bytes += bytes.end - bytes.start;
}

static struct pins count_pins(struct fragmentation *f, const struct layout *l)
{
    uint64_t page_mask = f->q->view->facts.page_bytes - 1, reached = 0;
    struct pins sum = {0};
    struct page page = {0};
    for (const struct piece *piece = l->pieces.items; piece < array_end(&l->pieces); piece++) {
        struct pins *own = &f->by_site[f->merged_sites[piece->site]];
        if (piece->is_selected) {
            own->live_count += piece->counts;
            own->live_bytes += piece->end - piece->start;
            sum.live_count += piece->counts;
            sum.live_bytes += piece->end - piece->start;
        }
        uint64_t start = max_u64(piece->start, reached);
        if (start >= piece->end) continue;
        reached = piece->end;
        uint64_t last_page = (piece->end - 1) & ~page_mask;
        if (start < last_page) {
            uint64_t second_page = (start | page_mask) + 1, whole_bytes = last_page - second_page;
            add_to_page(f, &sum, &page, piece, (struct extent){start, second_page});
            if (piece->is_selected) {
                pin(&sum, whole_bytes, whole_bytes);
                pin(own, whole_bytes, whole_bytes);
            }
            start = last_page;
        }
        add_to_page(f, &sum, &page, piece, (struct extent){start, piece->end});
    }
    close_page(f, &sum, &page);
    return sum;
}

/* Where a pool can get its memory from, innermost first. */
static const uint32_t BACKING_ALLOCATORS[] = {ALLOCATOR_HEAP, ALLOCATOR_RESERVED, ALLOCATOR_MAPPED};

/* Two blocks have a gap between them only if they are in the same region. The C library's own mappings are not
 * recorded, so a heap's regions are told by where it has ever had blocks. */
static struct extent find_region(const struct fragmentation *f, uint32_t allocator, uint64_t address)
{
    if (f->q->view->allocators.items[allocator].kind != ALLOCATOR_CUSTOM)
        return extents_find(&f->layouts[allocator].used, address);
    for (size_t i = 0; i < COUNT_OF(BACKING_ALLOCATORS); i++) {
        const struct piece *backing = layout_find(&f->layouts[BACKING_ALLOCATORS[i]], address);
        if (backing) return (struct extent){backing->start, backing->end};
    }
    return (struct extent){0, UINT64_MAX};
}

/* Where the session does not show what backs a pool, this much that it has never used is taken to be another's. */
static bool is_far_apart(const struct layout *l, struct extent region, uint64_t end, uint64_t start)
{
    const uint64_t far_bytes = (uint64_t)1 << 30;
    if (region.end != UINT64_MAX || start < end || start - end < far_bytes) return false;
    struct extent below = extents_find(&l->used, end - 1), above = extents_find(&l->used, start);
    return above.start > below.end && above.start - below.end >= far_bytes;
}

/* `live` reaches from the first live byte of a region to its last. `room` lies between its neighbours. */
static void note_ends(struct gaps *gaps, const struct layout *l, struct extent region, struct extent live,
                      struct extent room)
{
    uint64_t start = max_u64(max_u64(extents_find(&l->used, live.start).start, region.start), room.start);
    uint64_t end = min_u64(min_u64(extents_find(&l->used, live.end - 1).end, region.end), room.end);
    if (start < live.start) gaps->at_end_bytes = max_u64(gaps->at_end_bytes, live.start - start);
    if (end > live.end) gaps->at_end_bytes = max_u64(gaps->at_end_bytes, end - live.end);
}

static struct gaps find_gaps(const struct fragmentation *f, uint32_t allocator)
{
    const struct layout *l = &f->layouts[allocator];
    struct gaps gaps = {0};
    struct extent region = {0}, live = {0};
    uint64_t earlier_end = 0;
    for (const struct piece *p = l->pieces.items; p < array_end(&l->pieces) && p->start < p->end; p++) {
        struct extent next = find_region(f, allocator, p->start);
        if (!live.end || next.start != region.start || next.end != region.end ||
            is_far_apart(l, region, live.end, p->start)) {
            if (live.end) note_ends(&gaps, l, region, live, (struct extent){earlier_end, p->start});
            earlier_end = live.end;
            region = next;
            live.start = p->start;
        } else if (p->start > live.end) {
            gaps.count++;
            gaps.total_bytes += p->start - live.end;
            gaps.largest_bytes = max_u64(gaps.largest_bytes, p->start - live.end);
        }
        live.end = max_u64(live.end, p->end);
    }
    if (live.end) note_ends(&gaps, l, region, live, (struct extent){earlier_end, UINT64_MAX});
    return gaps;
}

static void describe(struct allocator *allocator, const struct pins *p, Heapwire__Pinned *out)
{
    out->allocator = allocator->text;
    out->name = answer_allocator_name(allocator);
    out->live_count = p->live_count;
    out->live_bytes = p->live_bytes;
    out->pinned_bytes = p->pinned_bytes;
    out->unused_bytes = p->unused_bytes;
}

static int send_allocator(struct answer *a, struct fragmentation *f, uint32_t id)
{
    struct allocator *allocator = &f->q->view->allocators.items[id];
    struct pins sum = count_pins(f, &f->layouts[id]);
    struct gaps gaps = find_gaps(f, id);
    Heapwire__Pinned *out;
    TRY(answer_add(a, pinned_allocators, out, strlen(allocator->name)));
    describe(allocator, &sum, out);
    out->largest_gap_bytes = gaps.largest_bytes;
    out->gap_count = gaps.count;
    out->gap_bytes = gaps.total_bytes;
    /* A heap gives its ends back to the OS, with no call that is recorded. */
    if (allocator->kind == ALLOCATOR_CUSTOM) out->end_gap_bytes = gaps.at_end_bytes;
    return 0;
}

static int most_unused_first(const void *left, const void *right)
{
    const struct pins *a = left, *b = right;
    int order = compare_u64(b->unused_bytes + b->shared_unused_bytes, a->unused_bytes + a->shared_unused_bytes);
    if (!order) order = compare_u64(b->pinned_bytes, a->pinned_bytes);
    if (!order) order = compare_u64(b->live_bytes, a->live_bytes);
    return order ? order : compare_u64(a->site, b->site);
}

static int send_stacks(struct answer *a, struct pins *stacks, uint64_t limit)
{
    struct view *v = a->q->view;
    size_t count = 0;
    for (uint32_t site = 0; site < v->sites.count; site++) {
        stacks[site].site = site;
        if (stacks[site].live_bytes) stacks[count++] = stacks[site];
    }
    qsort(stacks, count, sizeof *stacks, most_unused_first);
    size_t sent_count = answer_limit(a, count, limit);
    for (size_t i = 0; i < sent_count; i++) {
        struct allocator *allocator = &v->allocators.items[replay_listed_allocator(a->q, stacks[i].site)];
        Heapwire__Pinned *out;
        TRY(answer_prepare_stack(a, v->sites.items[stacks[i].site].stack));
        TRY(answer_add(a, pinned_stacks, out, strlen(allocator->name)));
        describe(allocator, &stacks[i], out);
        out->shared_unused_bytes = stacks[i].shared_unused_bytes;
        TRY(answer_take_stack(a, &out->stack, &out->n_stack));
    }
    return 0;
}

static int read_layouts(struct fragmentation *f)
{
    struct query *q = f->q;
    const struct allocators *all = &q->view->allocators;
    const bool *selected = q->selection.allocators;
    bool *wanted, has_pools = false;
    TRY(arena_new(&q->arena, f->listed, all->count, q->err));
    TRY(arena_new(&q->arena, wanted, all->count, q->err));
    for (size_t id = 0; id < all->count; id++) {
        enum allocator_kind kind = all->items[id].kind;
        bool has_blocks = kind == ALLOCATOR_HEAP || kind == ALLOCATOR_CUSTOM ||
                          (kind == ALLOCATOR_HEAP_HANDLE && !selected[ALLOCATOR_HEAP]);
        wanted[id] = f->listed[id] = has_blocks && selected[id] && all->items[id].totals.count;
        has_pools |= wanted[id] && kind == ALLOCATOR_CUSTOM;
    }
    for (size_t i = 0; i < COUNT_OF(BACKING_ALLOCATORS); i++) wanted[BACKING_ALLOCATORS[i]] |= has_pools;
    return layouts_read(q, wanted, &f->layouts);
}

static int warn(struct query *q)
{
    struct view *v = q->view;
    const bool *selected = q->selection.allocators;
    if (q->selection.names_allocators &&
        (selected[ALLOCATOR_VIRTUAL] || selected[ALLOCATOR_RESERVED] || selected[ALLOCATOR_MAPPED]))
        TRY(view_warn(v, q->err, "virtual, reserved and mapped are left out, because they hold only whole pages"));
    if (v->session.sample_bytes)
        TRY(view_warn(v, q->err,
                      "a sample may lack the heap blocks that a pool lies in, and the room between two of "
                      "those then counts among the pool's gaps"));
    if (v->facts.has_page_bytes || strcmp(v->session.architecture, "x86_64") == 0) return 0;
    return view_warn(v, q->err, "the session does not have the title's page size, so it is taken as 4 KiB");
}

static int send_answer(struct answer *a, struct fragmentation *f, uint64_t limit)
{
    struct query *q = a->q;
    const struct view *v = q->view;
    TRY(warn(q));
    TRY(replay_merge_sites(q, &f->merged_sites));
    TRY(arena_new(&q->arena, f->by_site, v->sites.count, q->err));
    TRY(arena_new(&q->arena, f->page_sites, v->sites.count, q->err));
    a->page.page_bytes = v->facts.page_bytes;
    for (size_t i = 0; i < v->allocators.count; i++)
        if (f->listed[v->allocators.order[i]]) TRY(send_allocator(a, f, v->allocators.order[i]));
    return send_stacks(a, f->by_site, limit);
}

int answer_fragmentation(struct answer *a, const Heapwire__Request *request)
{
    TRY(query_need_exact_allocators(a->q, "how blocks lie among each other"));
    struct fragmentation f = {.q = a->q};
    int rc = read_layouts(&f);
    if (rc == 0) rc = send_answer(a, &f, request->fragmentation->limit);
    layouts_free(a->q, f.layouts);
    return rc;
}
