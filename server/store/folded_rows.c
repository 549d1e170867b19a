#include "server/store/folded_rows.h"

#include "proto/base/numbers.h"

int kept_records_add(struct chunk_writer *w, enum list list, const struct kept_record *k, struct heapwire_error *err)
{
    const struct record *r = &k->record;
    uint64_t row[KEPT_FREE_COLUMNS] = {r->id,      r->site,   r->size_bytes, r->time_ns,  r->thread,
                                       r->address, r->detail, r->kind,       k->position, k->allocation_site};
    return list == LIST_KEPT_FREES ? chunk_writer_add(w, LIST_KEPT_FREES, row, err)
                                   : chunk_writer_add(w, LIST_KEPT_ALLOCATIONS, row, err);
}

int kept_records_read(struct kept_records *out, const struct chunk *chunk, enum list list, size_t site_count,
                      struct chunk_reader *reader, struct store *s, struct heapwire_error *err)
{
    if (chunk->row_count > KEPT_CHUNK_ROWS) return store_damaged(s, err, "a chunk is too long");
    TRY(chunk_read(reader, chunk, list, s, err));
    TRY(array_reserve(out, out->count + chunk->row_count, err));
    const uint64_t *const *columns = reader->columns;
    bool are_frees = list == LIST_KEPT_FREES;
    uint64_t least_id = max_u64(chunk->low_id, 1);
    for (size_t i = 0; i < chunk->row_count; i++) {
        uint64_t id = columns[KEPT_ID][i], allocation_site = are_frees ? columns[KEPT_ALLOCATION_SITE][i] : 0;
        if (id < least_id || id > chunk->high_id || columns[KEPT_SITE][i] >= site_count ||
            allocation_site >= site_count)
            return store_damaged(s, err, "a record from before its window makes no sense");
        if (!are_frees) least_id = id + 1;
        out->items[out->count++] = (struct kept_record){
            .record = {.id = id,
                       .size_bytes = columns[KEPT_SIZE][i],
                       .time_ns = columns[KEPT_TIME][i],
                       .address = columns[KEPT_ADDRESS][i],
                       .detail = columns[KEPT_DETAIL][i],
                       .site = (uint32_t)columns[KEPT_SITE][i],
                       .thread = (uint32_t)columns[KEPT_THREAD][i],
                       .kind = are_frees ? (uint8_t)(columns[KEPT_KIND][i] | RECORD_FREE | RECORD_FAR) : 0},
            .position = are_frees ? columns[KEPT_POSITION][i] : 0,
            .allocation_site = (uint32_t)allocation_site};
    }
    return 0;
}

static void put_tally(uint64_t *columns, const struct tally *t)
{
    const uint64_t values[HISTORY_FIGURES] = {
        t->allocation_count, t->allocated_bytes,           t->free_count,
        t->freed_bytes,      zigzag_encode(t->live_count), zigzag_encode(t->live_bytes)};
    memcpy(columns, values, sizeof values);
}

static struct tally get_tally(const uint64_t *const *columns, size_t row)
{
    return (struct tally){columns[0][row],
                          columns[1][row],
                          columns[2][row],
                          columns[3][row],
                          zigzag_decode(columns[4][row]),
                          zigzag_decode(columns[5][row])};
}

int history_rows_add(struct chunk_writer *w, uint32_t site, const struct history_row *row, struct heapwire_error *err)
{
    uint64_t columns[HISTORY_COLUMNS] = {[HISTORY_SITE] = site};
    put_tally(columns + HISTORY_FIRST_FIGURE, &row->figures);
    put_tally(columns + HISTORY_FIRST_VARIANCE, &row->variance);
    return chunk_writer_add(w, LIST_HISTORY, columns, err);
}

int history_rows_read(const struct chunk *chunk, size_t site_count, struct chunk_reader *reader, struct store *s,
                      history_row_fn *visit, void *context, struct heapwire_error *err)
{
    if (chunk->row_count > site_count) return store_damaged(s, err, "a chunk is too long");
    TRY(chunk_read(reader, chunk, LIST_HISTORY, s, err));
    for (size_t i = 0; i < chunk->row_count; i++) {
        uint64_t site = reader->columns[HISTORY_SITE][i];
        if (site >= site_count) return store_damaged(s, err, "its history has an unknown site");
        struct history_row row = {get_tally(reader->columns + HISTORY_FIRST_FIGURE, i),
                                  get_tally(reader->columns + HISTORY_FIRST_VARIANCE, i)};
        TRY(visit(context, (uint32_t)site, &row));
    }
    return 0;
}

static int by_position(const void *left, const void *right)
{
    return compare_u64(((const struct chunk *)left)->position, ((const struct chunk *)right)->position);
}

int folded_directory_load(struct chunk_directory *out, enum list list, struct store *s, struct heapwire_error *err)
{
    out->count = 0;
    TRY(chunk_directory_load(out, list, s, err));
    if (out->count) qsort(out->items, out->count, sizeof *out->items, by_position);
    return 0;
}
