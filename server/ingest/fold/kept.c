/* kept.c: chooses the records that outlast folding, and writes them.
 *
 * An allocation is kept, with all its frees, while it is live. It is kept for good if a snapshot saw it live. The two
 * allocations that one call makes of address space and of pages are kept together. When a kept allocation ends, its id
 * goes into LIST_ENDED, and sweep.c takes its rows out later. */
#include "proto/base/numbers.h"
#include "server/ingest/fold/internal.h"
#include "server/store/vm_call.h"

static enum allocator_kind kind_of(const struct folder *f, uint32_t site)
{
    return f->step->allocators[f->step->sites[site].allocator].kind;
}

static bool may_be_paired(const struct folder *f, uint32_t site)
{
    return kind_of(f, site) == ALLOCATOR_RESERVED || kind_of(f, site) == ALLOCATOR_VIRTUAL;
}

int kept_add_free(struct folder *f, const struct record *r, uint64_t position, uint32_t allocation_site,
                  bool is_in_snapshot)
{
    bool ends = !(r->kind & RECORD_LEAVES) && !is_in_snapshot;
    if (ends && r->id < f->window.start.next_id) TRY(array_push(&f->kept.new_ended, f->err, r->id));
    if (ends && !may_be_paired(f, allocation_site)) return 0;
    struct kept_record row = {*r, position, allocation_site};
    row.record.kind &= RECORD_PART | RECORD_LEAVES | RECORD_SUPERSEDED | RECORD_LATE;
    return array_push(&f->kept.new_frees, f->err, row);
}

static bool is_needed(const struct folder *f, uint64_t id)
{
    const struct fate *fate = &f->kept.fates.items[id - f->window.start.next_id];
    return !fate->has_ended || fate->is_in_snapshot;
}

/* Most have ended within their block, and are passed over here. */
int kept_add_allocations(struct folder *f, const struct record *records, size_t count, uint64_t position)
{
    for (size_t i = 0; i < count; i++) {
        const struct record *r = &records[i];
        if (r->kind & RECORD_FREE || (!is_needed(f, r->id) && !(r->detail && may_be_paired(f, r->site)))) continue;
        TRY(array_push(&f->kept.new_allocations, f->err, (struct kept_record){*r, position + i, r->site}));
    }
    return 0;
}

/* Of one outside the step that is left to a sweep. */
static bool is_partner_needed(const struct folder *f, const struct record *r)
{
    uint64_t id = vm_call_partner(kind_of(f, r->site), r->id, r->detail);
    return id && (id < f->window.start.next_id || id >= f->step->end.next_id || is_needed(f, id));
}

static int choose_rows(struct folder *f)
{
    struct kept *k = &f->kept;
    uint64_t first_id = f->window.start.next_id;
    size_t count = 0, first_spared = k->new_ended.count;
    for (const struct kept_record *row = k->new_allocations.items; row < array_end(&k->new_allocations); row++) {
        bool needed = is_needed(f, row->record.id), is_spared = !needed && is_partner_needed(f, &row->record);
        if (is_spared) TRY(array_push(&k->new_ended, f->err, row->record.id));
        if (needed || is_spared) k->new_allocations.items[count++] = *row;
    }
    k->new_allocations.count = count;
    for (size_t i = first_spared; i < k->new_ended.count; i++)
        k->fates.items[k->new_ended.items[i] - first_id].has_ended = false;

    count = 0;
    for (const struct kept_record *row = k->new_frees.items; row < array_end(&k->new_frees); row++)
        if (row->record.id < first_id || is_needed(f, row->record.id)) k->new_frees.items[count++] = *row;
    k->new_frees.count = count;
    return 0;
}

/* out->position is given. So is out->low_id for allocations, where the two say at which moment the chunk begins. */
int kept_save_chunk(struct folder *f, enum list list, const struct kept_record *rows, size_t count, struct chunk *out)
{
    struct chunk *chunk = &f->writer.chunk;
    *chunk = (struct chunk){.low_id = list == LIST_KEPT_FREES ? UINT64_MAX : out->low_id, .position = out->position};
    for (size_t i = 0; i < count; i++) {
        chunk->low_id = min_u64(chunk->low_id, rows[i].record.id);
        chunk->high_id = max_u64(chunk->high_id, rows[i].record.id);
        TRY(kept_records_add(&f->writer, list, &rows[i], f->err));
    }
    return folder_save_chunk(f, list, out);
}

static int save_rows(struct folder *f, enum list list, struct kept_records *rows, struct chunk_directory *directory)
{
    for (size_t i = 0; i < rows->count; i += KEPT_CHUNK_ROWS) {
        struct chunk chunk = {.low_id = rows->items[i].record.id, .position = rows->items[i].position};
        TRY(kept_save_chunk(f, list, &rows->items[i], min_u64(rows->count - i, KEPT_CHUNK_ROWS), &chunk));
        TRY(array_push(directory, f->err, chunk));
    }
    rows->count = 0;
    return 0;
}

static int by_number(const void *left, const void *right)
{
    return compare_u64(*(const uint64_t *)left, *(const uint64_t *)right);
}

int kept_save_ended(struct folder *f)
{
    struct kept *k = &f->kept;
    if (k->new_ended.count) qsort(k->new_ended.items, k->new_ended.count, sizeof *k->new_ended.items, by_number);
    for (size_t i = 0; i < k->new_ended.count; i++) {
        uint64_t id = k->new_ended.items[i];
        if (!f->writer.chunk.row_count) f->writer.chunk.low_id = id;
        f->writer.chunk.high_id = id;
        TRY(chunk_writer_add(&f->writer, LIST_ENDED, &id, f->err));
        TRY(map_put(&f->sweep.coming_ended, id, 1, f->err));
        if (f->writer.chunk.row_count < MAX_INDEX_CHUNK_ROWS && i + 1 < k->new_ended.count) continue;
        struct chunk chunk;
        TRY(folder_save_chunk(f, LIST_ENDED, &chunk));
        TRY(array_push(&k->ended, f->err, chunk));
    }
    k->new_ended.count = 0;
    return 0;
}

int kept_save(struct folder *f)
{
    struct kept *k = &f->kept;
    TRY(choose_rows(f));
    uint64_t row_count = k->new_allocations.count + k->new_frees.count + k->new_ended.count;
    TRY(save_rows(f, LIST_KEPT_ALLOCATIONS, &k->new_allocations, &k->allocations));
    TRY(save_rows(f, LIST_KEPT_FREES, &k->new_frees, &k->frees));
    TRY(kept_save_ended(f));
    /* A sweep has to outrun what is added meanwhile. */
    return sweep_advance(f, 2 * row_count + KEPT_CHUNK_ROWS);
}
