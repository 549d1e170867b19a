#include "server/store/chunks.h"

#include "proto/base/numbers.h"
#include "server/store/checksum.h"
#include "server/store/varints.h"
#include "server/store/window.h"

int chunk_writer_make_room(struct chunk_writer *w, enum list list, struct heapwire_error *err)
{
    enum { ROWS = 256 };
    for (unsigned i = 0; i < list_format(list).column_count; i++)
        TRY(array_reserve(&w->columns[i], w->columns[i].count + (size_t)ROWS * VARINT_MAX_BYTES, err));
    w->room = ROWS;
    return 0;
}

int chunk_put(struct chunk *chunk, enum list list, struct store *s, struct codec *codec, struct heapwire_error *err)
{
    /* The lock keeps another thread from taking the same id. */
    store_lock(s);
    int rc = chunk->id ? 0 : store_select_number(s, STMT_NEXT_CHUNK_ID, &chunk->id, err, NO_VALUES);
    if (rc == 0)
        rc = store_run(s, STMT_PUT_CHUNK_DATA, err,
                       VALUES(value_number(chunk->id), value_blob(codec->blob.items, codec->blob.count)));
    if (rc == 0)
        rc = checksum_put_row(s, STMT_PUT_CHUNK, err,
                              VALUES(value_number(list), value_number(chunk->id), value_number(chunk->row_count),
                                     value_number(chunk->low_id), value_number(chunk->high_id),
                                     value_number(chunk->position)));
    store_unlock(s);
    return rc;
}

/* Times are most of a far free's bytes. Where the frees lie close together, it takes few blocks to look those up. */
static bool is_left_out(const struct chunk_writer *w, enum list list, unsigned column)
{
    enum { MOST_RECORDS_PER_FREE = 16, LEAST_ROWS = 1024 };
    if (list != LIST_FAR_FREES || column != FAR_TIME || w->chunk.row_count < LEAST_ROWS) return false;
    const uint8_t *first = w->columns[FAR_POSITION].items;
    return w->chunk.position - zigzag_decode(varint_get(&first)) <= w->chunk.row_count * MOST_RECORDS_PER_FREE;
}

int chunk_writer_save(struct chunk_writer *w, enum list list, struct store *s, struct codec *codec,
                      struct heapwire_error *err)
{
    if (!w->chunk.row_count) return 0;
    codec->blob.count = 0;
    for (unsigned i = 0; i < list_format(list).column_count; i++)
        TRY(codec_pack(codec, w->columns[i].items, is_left_out(w, list, i) ? 0 : w->columns[i].count,
                       list == LIST_FAR_FREES ? &w->habits[i] : NULL, err));
    return chunk_put(&w->chunk, list == LIST_SAMPLED_CHECKPOINTS ? LIST_CHECKPOINTS : list, s, codec, err);
}

int chunk_writer_finish(struct chunk_writer *w, enum list list, struct store *s, struct codec *codec,
                        struct heapwire_error *err)
{
    int rc = chunk_writer_save(w, list, s, codec, err);
    chunk_writer_clear(w);
    return rc;
}

void chunk_writer_clear(struct chunk_writer *w)
{
    w->chunk = (struct chunk){0};
    w->room = 0;
    for (int i = 0; i < CODEC_MAX_COLUMNS; i++) w->columns[i].count = w->previous[i] = 0;
}

void chunk_writer_free(struct chunk_writer *w)
{
    for (int i = 0; i < CODEC_MAX_COLUMNS; i++) free(w->columns[i].items);
    *w = (struct chunk_writer){0};
}

int chunk_directory_check(struct store *s, struct heapwire_error *err)
{
    uint64_t count = 0, next_id = 0;
    store_lock(s); /* A live session's symbol thread may be adding chunks. */
    struct cursor c = store_query(s, STMT_SELECT_ALL_CHUNKS, err, NO_VALUES);
    for (; cursor_next(&c); count++) c.rc = checksum_check_row(&c, 6, false);
    int rc = cursor_close(&c);
    if (rc == 0) rc = store_select_number(s, STMT_NEXT_CHUNK_ID, &next_id, err, NO_VALUES);
    struct window w = {0};
    if (rc == 0) rc = window_read(s, &w, NULL, err);
    store_unlock(s);
    TRY(rc);
    return count + w.removed_chunk_count + 1 == next_id ? 0 : store_damaged(s, err, "some of its chunks are missing");
}

/* The most rows that a list in a file of this size is believed to have. It stops a small file from unpacking to
 * gigabytes, with room to spare for rows that compress to nothing, as the nodes of a deep recursion do. */
static int find_believable_rows(enum list list, struct store *s, uint64_t *out, struct heapwire_error *err)
{
    uint64_t file_bytes;
    TRY(store_size(s, &file_bytes, err));
    *out = (list == LIST_NODES ? 1 << 24 : 1 << 20) + 8 * file_bytes;
    return 0;
}

int chunk_directory_check_rows(const struct chunk_directory *chunks, enum list list, struct store *s,
                               struct heapwire_error *err)
{
    uint64_t believable_rows, row_count = 0;
    TRY(find_believable_rows(list, s, &believable_rows, err));
    for (size_t i = 0; i < chunks->count; i++) row_count += chunks->items[i].row_count;
    return row_count <= believable_rows ? 0 : store_damaged(s, err, "a list is too long");
}

struct directory_reader {
    struct chunk_directory *out;
    uint64_t max_rows;
};

static int read_entry(void *directory_reader, struct cursor *c)
{
    const struct directory_reader *r = directory_reader;
    struct chunk chunk = {cursor_number(c, 0), cursor_number(c, 1), cursor_number(c, 2), cursor_number(c, 3),
                          cursor_number(c, 4)};
    return chunk.row_count > r->max_rows ? store_damaged(c->store, c->err, "a chunk is too long")
                                         : array_push(r->out, c->err, chunk);
}

int chunk_directory_load(struct chunk_directory *out, enum list list, struct store *s, struct heapwire_error *err)
{
    bool is_index = list == LIST_FAR_FREES || list == LIST_SURVIVORS || list == LIST_VERDICTS ||
                    list == LIST_REALLOCS || list == LIST_ENDED;
    struct directory_reader r = {out, is_index ? MAX_INDEX_CHUNK_ROWS : MAX_SITES};
    return store_visit_rows(s, STMT_SELECT_CHUNKS, 0, UINT64_MAX, value_number(list), read_entry, &r, err);
}

int chunk_directory_select(struct chunk_directory *out, enum statement statement, struct store *s,
                           struct heapwire_error *err, const struct value *values, size_t value_count)
{
    struct cursor c = store_query(s, statement, err, values, value_count);
    while (cursor_next(&c)) c.rc = read_entry(&(struct directory_reader){out, MAX_SITES}, &c);
    return cursor_close(&c);
}

int store_decoded(struct store *s, int rc, struct heapwire_error *err)
{
    return rc == HEAPWIRE_EPROTO ? store_damaged(s, err, err->message) : rc;
}

enum { VALUES_PER_CHECK = 1024, COLUMN_SLACK_BYTES = VALUES_PER_CHECK * VARINT_MAX_BYTES };
static const char TOO_FEW_VALUES[] = "a column has too few values";

/* How far a chunk's columns have been decoded. */
struct decoder {
    struct list_format format;
    unsigned wanted; /* A bit for each column. */
    struct column_cursor {
        const uint8_t *next, *end;
        uint64_t value;
    } cursors[CODEC_MAX_COLUMNS];
};

static int unpack(struct chunk_reader *r, const struct chunk *chunk, enum list list, unsigned wanted, struct store *s,
                  struct decoder *out, struct heapwire_error *err)
{
    /* A live session's chunk may have grown since its directory was read. */
    enum { GROWTH_ROWS = 1 << 16 };
    *out = (struct decoder){.format = list_format(list), .wanted = wanted & ((1U << list_required_columns(list)) - 1)};
    size_t max_bytes = (chunk->row_count + GROWTH_ROWS) * VARINT_MAX_BYTES;
    TRY(store_read_blob(s, STMT_SELECT_CHUNK_DATA, chunk->id, &r->codec.blob, err));
    TRY(store_decoded(s, codec_unpack(&r->codec, out->wanted, max_bytes, COLUMN_SLACK_BYTES, err), err));
    if (list == LIST_FAR_FREES && !r->codec.columns[FAR_TIME].count) out->wanted &= ~(1U << FAR_TIME);
    for (unsigned i = 0; i < CODEC_MAX_COLUMNS; i++) {
        const struct bytes *column = &r->codec.columns[i];
        r->columns[i] = NULL;
        if (!(out->wanted >> i & 1)) continue;
        if (column->count < chunk->row_count) return store_damaged(s, err, TOO_FEW_VALUES);
        out->cursors[i] = (struct column_cursor){column->items, column->items + column->count, 0};
    }
    return 0;
}

static bool decode_column(struct column_cursor *c, bool differences, uint64_t *out, size_t row_count)
{
    uint64_t value = c->value;
    for (size_t first = 0; first < row_count && c->next <= c->end; first += VALUES_PER_CHECK) {
        size_t count = min_u64(row_count - first, VALUES_PER_CHECK);
        c->next = varints_get(c->next, out + first, count);
        for (size_t i = first; differences && i < first + count; i++) out[i] = value += zigzag_decode(out[i]);
    }
    c->value = value;
    return c->next <= c->end;
}

static int decode_rows(struct chunk_reader *r, struct decoder *d, size_t row_count, struct store *s,
                       struct heapwire_error *err)
{
    TRY(array_reserve(&r->values, row_count * d->format.column_count, err));
    for (unsigned i = 0; i < d->format.column_count; i++) {
        if (!(d->wanted >> i & 1)) continue;
        uint64_t *values = r->values.items + i * row_count;
        if (!decode_column(&d->cursors[i], d->format.differences >> i & 1, values, row_count))
            return store_damaged(s, err, TOO_FEW_VALUES);
        r->columns[i] = values;
    }
    return 0;
}

int chunk_read(struct chunk_reader *r, const struct chunk *chunk, enum list list, struct store *s,
               struct heapwire_error *err)
{
    struct decoder d;
    TRY(unpack(r, chunk, list, CHUNK_ALL_COLUMNS, s, &d, err));
    r->first_row = 0;
    return decode_rows(r, &d, chunk->row_count, s, err);
}

int chunk_visit(struct chunk_reader *r, const struct chunk *chunk, enum list list, unsigned wanted, struct store *s,
                chunk_visit_fn *visit, void *context, struct heapwire_error *err)
{
    struct decoder d;
    TRY(unpack(r, chunk, list, wanted, s, &d, err));
    for (r->first_row = 0; r->first_row < chunk->row_count; r->first_row += VALUES_PER_CHECK) {
        size_t row_count = min_u64(chunk->row_count - r->first_row, VALUES_PER_CHECK);
        TRY(decode_rows(r, &d, row_count, s, err));
        TRY(visit(context, r, row_count, err));
    }
    return 0;
}

int chunk_read_list(enum list list, size_t max_rows, struct store *s, chunk_visit_fn *visit, void *context,
                    struct heapwire_error *err)
{
    uint64_t believable_rows;
    TRY(find_believable_rows(list, s, &believable_rows, err));
    struct chunk_directory directory = {0};
    struct chunk_reader reader = {0};
    int rc = chunk_directory_load(&directory, list, s, err);
    for (size_t i = 0; i < directory.count; i++) reader.list_row_count += directory.items[i].row_count;
    if (rc == 0 && reader.list_row_count > min_u64(max_rows, believable_rows))
        rc = store_damaged(s, err, "a list is too long");
    for (size_t i = 0; i < directory.count && rc == 0; i++)
        rc = chunk_visit(&reader, &directory.items[i], list, CHUNK_ALL_COLUMNS, s, visit, context, err);
    chunk_reader_free(&reader);
    free(directory.items);
    return rc;
}

int chunk_read_texts(struct bytes *out, struct store *s, struct heapwire_error *err)
{
    enum { BYTES_PER_NAME = 32 };
    uint64_t max_names;
    TRY(find_believable_rows(LIST_TEXTS, s, &max_names, err));
    uint64_t max_bytes = min_u64(max_names * BYTES_PER_NAME, UINT32_MAX);
    struct chunk_directory directory = {0};
    struct codec codec = {0};
    int rc = chunk_directory_load(&directory, LIST_TEXTS, s, err);
    for (size_t i = 0; i < directory.count && rc == 0; i++) {
        rc = store_read_blob(s, STMT_SELECT_CHUNK_DATA, directory.items[i].id, &codec.blob, err);
        if (rc == 0)
            rc = store_decoded(s, codec_unpack(&codec, 1, min_u64(max_bytes, MAX_TEXT_CHUNK_BYTES), 0, err), err);
        if (rc == 0) rc = bytes_append(out, codec.columns[0].items, codec.columns[0].count, err);
        if (rc == 0 && out->count > max_bytes) rc = store_damaged(s, err, "its names are too long");
    }
    size_t name_count = 0;
    for (size_t i = 0; i < out->count; i++) name_count += !out->items[i];
    if (rc == 0 && name_count > max_names) rc = store_damaged(s, err, "it has too many names");
    if (rc == 0 && out->count && out->items[out->count - 1]) rc = store_damaged(s, err, "a name has no end");
    codec_free(&codec);
    free(directory.items);
    return rc;
}

void chunk_reader_free(struct chunk_reader *r)
{
    codec_free(&r->codec);
    free(r->values.items);
    *r = (struct chunk_reader){0};
}
