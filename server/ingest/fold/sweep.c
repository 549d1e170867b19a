/* sweep.c: takes the rows of allocations that have ended out of the kept lists, and merges chunks that have got small.
 *
 * To take each out at once would rewrite a chunk for each free. So they are gathered until they are a good part of the
 * lists, and then one sweep takes them all. A sweep that a crash cuts short is made again, which does no harm. */
#include "proto/base/numbers.h"
#include "proto/base/search.h"
#include "server/ingest/fold/internal.h"
#include "server/store/vm_call.h"

int sweep_load(struct folder *f)
{
    struct kept *k = &f->kept;
    TRY(folded_directory_load(&k->allocations, LIST_KEPT_ALLOCATIONS, f->store, f->err));
    TRY(folded_directory_load(&k->frees, LIST_KEPT_FREES, f->store, f->err));
    TRY(chunk_directory_load(&k->ended, LIST_ENDED, f->store, f->err));
    for (const struct chunk *chunk = k->ended.items; chunk < array_end(&k->ended); chunk++) {
        TRY(chunk_read(&f->reader, chunk, LIST_ENDED, f->store, f->err));
        for (size_t i = 0; i < chunk->row_count; i++)
            TRY(map_put(&f->sweep.coming_ended, f->reader.columns[0][i], 1, f->err));
    }
    return 0;
}

static uint64_t count_rows(const struct chunk_directory *directory)
{
    uint64_t count = 0;
    for (size_t i = 0; i < directory->count; i++) count += directory->items[i].row_count;
    return count;
}

static bool is_due(const struct folder *f)
{
    enum { SMALL_CHUNKS = 16 };
    const struct kept *k = &f->kept;
    uint64_t allocation_count = count_rows(&k->allocations), row_count = allocation_count + count_rows(&k->frees);
    size_t chunk_count = k->allocations.count + k->frees.count + k->ended.count;
    return 3 * f->sweep.coming_ended.count > allocation_count ||
           chunk_count > 4 * row_count / KEPT_CHUNK_ROWS + SMALL_CHUNKS;
}

static int read_rows(struct folder *f, enum list list, const struct chunk *chunk, struct kept_records *out)
{
    return kept_records_read(out, chunk, list, f->step->site_count, &f->reader, f->store, f->err);
}

static int find_allocation(struct folder *f, uint64_t id, bool *found)
{
    struct sweep *s = &f->sweep;
    const struct chunk_directory *all = &f->kept.allocations;
    size_t at, row;
    SEARCH(at, all->count, all->items[at].high_id < id);
    *found = false;
    if (at == all->count) return 0;
    if (s->looked_up_chunk_id != all->items[at].id) {
        s->looked_up.count = 0;
        TRY(read_rows(f, LIST_KEPT_ALLOCATIONS, &all->items[at], &s->looked_up));
        s->looked_up_chunk_id = all->items[at].id;
    }
    SEARCH(row, s->looked_up.count, s->looked_up.items[row].record.id < id);
    *found = row < s->looked_up.count && s->looked_up.items[row].record.id == id;
    return 0;
}

static int judge(struct folder *f, const struct record *r, bool *stays)
{
    struct map *ended = &f->sweep.ended;
    *stays = !map_get(ended, r->id);
    /* A late free can come when its allocation is long gone. */
    if (r->kind & RECORD_FREE) return *stays && r->kind & RECORD_LATE ? find_allocation(f, r->id, stays) : 0;
    if (*stays) return 0;
    uint64_t partner = vm_call_partner(f->step->allocators[f->step->sites[r->site].allocator].kind, r->id, r->detail);
    if (!partner || map_get(ended, partner)) return 0;
    /* It waits for the next sweep. */
    *stays = true;
    map_remove(ended, r->id);
    return array_push(&f->kept.new_ended, f->err, r->id);
}

/* Appends the rows of the chunk that stay. */
static int sift(struct folder *f, enum list list, const struct chunk *chunk)
{
    struct kept_records *rows = &f->sweep.rows;
    size_t count = rows->count;
    TRY(read_rows(f, list, chunk, rows));
    for (size_t i = count; i < rows->count; i++) {
        bool stays;
        TRY(judge(f, &rows->items[i].record, &stays));
        if (stays) rows->items[count++] = rows->items[i];
    }
    rows->count = count;
    return 0;
}

/* Replaces the next chunk, and as many after it as are sure to fit, with one. Adds the rows read to *row_count. */
static int sweep_chunks(struct folder *f, enum list list, struct chunk_directory *all, uint64_t *row_count)
{
    struct sweep *s = &f->sweep;
    size_t first = s->next, end = first;
    s->rows.count = 0;
    do {
        TRY(sift(f, list, &all->items[end]));
        *row_count += all->items[end++].row_count;
    } while (end < all->count && s->rows.count + all->items[end].row_count <= KEPT_CHUNK_ROWS && s->rows.count);
    if (end == first + 1 && s->rows.count == all->items[first].row_count) {
        s->next++;
        return 0;
    }
    for (size_t i = first; i < end; i++) TRY(removal_add_chunk(f, list, &all->items[i]));
    if (s->rows.count) TRY(kept_save_chunk(f, list, s->rows.items, s->rows.count, &all->items[s->next++]));
    memmove(all->items + s->next, all->items + end, (all->count - end) * sizeof *all->items);
    all->count -= end - s->next;
    return 0;
}

static void begin(struct folder *f)
{
    struct sweep *s = &f->sweep;
    s->ended = s->coming_ended;
    s->coming_ended = (struct map){0};
    s->ended_chunk_count = f->kept.ended.count;
    s->phase = SWEEP_ALLOCATIONS;
    s->next = 0;
}

static int finish(struct folder *f)
{
    struct sweep *s = &f->sweep;
    struct chunk_directory *ended = &f->kept.ended;
    for (size_t i = 0; i < s->ended_chunk_count; i++) TRY(removal_add_chunk(f, LIST_ENDED, &ended->items[i]));
    ended->count -= s->ended_chunk_count;
    if (ended->count) memmove(ended->items, ended->items + s->ended_chunk_count, ended->count * sizeof *ended->items);
    map_free(&s->ended);
    s->phase = SWEEP_IDLE;
    return 0;
}

int sweep_advance(struct folder *f, uint64_t row_count)
{
    struct sweep *s = &f->sweep;
    if (s->phase == SWEEP_IDLE && is_due(f)) begin(f);
    for (uint64_t done_count = 0; s->phase != SWEEP_IDLE && done_count < row_count;) {
        bool of_frees = s->phase == SWEEP_FREES;
        struct chunk_directory *all = of_frees ? &f->kept.frees : &f->kept.allocations;
        if (s->next < all->count) {
            TRY(sweep_chunks(f, of_frees ? LIST_KEPT_FREES : LIST_KEPT_ALLOCATIONS, all, &done_count));
        } else if (of_frees) {
            TRY(finish(f));
        } else {
            s->phase = SWEEP_FREES;
            s->next = 0;
        }
    }
    return kept_save_ended(f);
}
