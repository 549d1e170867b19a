#include "server/query/layout/layout.h"

#include "proto/base/numbers.h"
#include "proto/base/search.h"
#include "proto/base/units.h"
#include "server/query/engine/unfreed.h"

/* A free of part of an allocation. It took the first size_bytes that were live from its address on. */
struct cut {
    uint64_t id, address, size_bytes;
};

struct reading {
    struct replay replay;
    struct layout *layouts;
    uint8_t *live_ids; /* A bit per allocation. */
};

static void note_live(void *live_ids, const struct live_part *part)
{
    ((uint8_t *)live_ids)[part->id / 8] |= 1U << part->id % 8;
}

static inline int add_record(struct reading *reading, uint32_t allocator, const struct record *r)
{
    struct query *q = reading->replay.q;
    struct layout *l = &reading->layouts[allocator];
    bool is_live = r->id < q->selection.horizon.next_id && reading->live_ids[r->id / 8] >> r->id % 8 & 1;
    if (r->kind & RECORD_FREE)
        return is_live ? array_push(&l->cuts, q->err, (struct cut){r->id, r->address, r->size_bytes}) : 0;

    struct extent block = {r->address, add_capped(r->address, r->size_bytes)};
    if (block.start < block.end) TRY(extents_add(&l->used, block, q->view->facts.page_bytes, q->err));
    if (!is_live) return 0;
    if (allocators_whole(&q->view->allocators, allocator) != ALLOCATOR_HEAP) TRY(array_push(&l->ids, q->err, r->id));
    return array_push(&l->pieces, q->err,
                      (struct piece){block.start, block.end, r->site, replay_selects(&reading->replay, r), true});
}

static int add_records(void *context, struct record_span records)
{
    struct reading *reading = context;
    const struct view *v = reading->replay.q->view;
    const bool *wanted = reading->replay.allocators;
    for (const struct record *r = records.next; r < records.end; r++) {
        if (r->kind & RECORD_FREE && (r->kind & (RECORD_PART | RECORD_LATE)) != RECORD_PART) continue;
        uint32_t allocator = v->sites.items[r->site].allocator, whole = allocators_whole(&v->allocators, allocator);
        if (wanted[allocator]) TRY(add_record(reading, allocator, r));
        if (whole != allocator && wanted[whole]) TRY(add_record(reading, whole, r));
    }
    return 0;
}

static int by_id_and_address(const void *left, const void *right)
{
    const struct cut *a = left, *b = right;
    return a->id != b->id ? compare_u64(a->id, b->id) : compare_u64(a->address, b->address);
}

/* What is left does not depend on the order of the cuts, so they can be made from the lowest address up. The highest
 * piece of an allocation keeps its place in the list, and the others go to the end. */
static int apply_cuts(struct layout *l, struct heapwire_error *err)
{
    if (l->cuts.count) qsort(l->cuts.items, l->cuts.count, sizeof *l->cuts.items, by_id_and_address);
    size_t index = 0;
    for (const struct cut *cut = l->cuts.items; cut < array_end(&l->cuts); cut++) {
        while (index < l->ids.count && l->ids.items[index] < cut->id) index++;
        if (index == l->ids.count || l->ids.items[index] != cut->id) continue;
        struct piece *rest = &l->pieces.items[index], before = *rest;
        before.end = min_u64(max_u64(cut->address, rest->start), rest->end);
        before.counts = false;
        rest->start = min_u64(add_capped(before.end, cut->size_bytes), rest->end);
        if (before.start < before.end) TRY(array_push(&l->pieces, err, before));
    }
    return 0;
}

/* Empty pieces come last, where a search passes them by. */
static int by_address(const void *left, const void *right)
{
    const struct piece *a = left, *b = right;
    int order = (a->start == a->end) - (b->start == b->end);
    if (!order) order = compare_u64(a->start, b->start);
    return order ? order : compare_u64(a->site, b->site);
}

static int add_folded_extents(struct reading *reading)
{
    struct query *q = reading->replay.q;
    struct view *v = q->view;
    TRY(chunk_directory_check_rows(&v->folded.extents, LIST_EXTENTS, v->store, q->err));
    for (const struct chunk *chunk = v->folded.extents.items; chunk < array_end(&v->folded.extents); chunk++) {
        TRY(chunk_read(&v->indexes.reader, chunk, LIST_EXTENTS, v->store, q->err));
        const uint64_t *const *columns = v->indexes.reader.columns;
        for (size_t row = 0; row < chunk->row_count; row++) {
            uint64_t id = columns[EXTENT_ALLOCATOR][row], start = columns[EXTENT_START][row];
            if (id >= v->allocators.count) return store_damaged(v->store, q->err, "an extent has an unknown allocator");
            struct extent used = {start, add_capped(start, columns[EXTENT_SIZE][row])};
            const uint32_t owners[] = {(uint32_t)id, allocators_whole(&v->allocators, (uint32_t)id)};
            for (size_t i = 0; i < COUNT_OF(owners); i++)
                if (reading->replay.allocators[owners[i]])
                    TRY(extents_add(&reading->layouts[owners[i]].used, used, v->facts.page_bytes, q->err));
        }
    }
    char size[UNITS_TEXT_BYTES];
    if (!v->facts.window.join_bytes) return 0;
    return view_warn(
        v, q->err,
        "gaps may be too many and too large: folding has joined stretches of used addresses that were up to "
        "%s apart",
        units_format_size(size, v->facts.window.join_bytes));
}

static int read_pieces(struct query *q, const bool *wanted, struct reading *reading)
{
    struct moment horizon = q->selection.horizon;
    TRY(replay_open_live(q, &reading->replay));
    reading->replay.allocators = wanted;
    TRY(arena_new(&q->arena, reading->live_ids, horizon.next_id / 8 + 1, q->err));
    TRY(unfreed_visit(q, 1, horizon.next_id, note_live, reading->live_ids));
    if (horizon.position) TRY(add_folded_extents(reading));
    return replay_records(&reading->replay, 0, horizon.position, BLOCK_WANT_REST, add_records, reading);
}

int layouts_read(struct query *q, const bool *wanted, struct layout **out)
{
    const struct view *v = q->view;
    TRY(arena_new(&q->arena, *out, v->allocators.count, q->err));
    struct reading reading = {.layouts = *out};
    int rc = read_pieces(q, wanted, &reading);
    replay_close(&reading.replay);
    TRY(rc);

    for (struct layout *l = *out; l < *out + v->allocators.count; l++) {
        if (!l->pieces.count) continue;
        TRY(query_progress(q, "sorting blocks", 0, 0));
        TRY(apply_cuts(l, q->err));
        qsort(l->pieces.items, l->pieces.count, sizeof *l->pieces.items, by_address);
        extents_settle(&l->used, v->facts.page_bytes);
    }
    return 0;
}

void layouts_free(const struct query *q, struct layout *layouts)
{
    for (size_t id = 0; layouts && id < q->view->allocators.count; id++) {
        free(layouts[id].pieces.items);
        free(layouts[id].used.items);
        free(layouts[id].ids.items);
        free(layouts[id].cuts.items);
    }
}

const struct piece *layout_find(const struct layout *l, uint64_t address)
{
    const struct piece *pieces = l->pieces.items;
    size_t count;
    SEARCH(count, l->pieces.count, pieces[count].start <= address && pieces[count].start < pieces[count].end);
    return count && address < pieces[count - 1].end ? &pieces[count - 1] : NULL;
}
