/* chunks.h: writes and reads the lists of lists.h, a chunk of rows at a time.
 * Threads: one at a time for each writer, reader and codec. */
#ifndef HEAPWIRE_SERVER_STORE_CHUNKS_H
#define HEAPWIRE_SERVER_STORE_CHUNKS_H

#include "proto/base/error.h"
#include "proto/wire/varint.h"
#include "server/store/codec.h"
#include "server/store/lists.h"
#include "server/store/store.h"

/* A row of the table `chunks`. */
struct chunk {
    uint64_t id, row_count, low_id, high_id, position;
};

struct chunk_directory {
    ARRAY_FIELDS(struct chunk);
};

/* Gathers the rows of one chunk. A zeroed one is empty. The caller fills in the chunk's ids and position. */
struct chunk_writer {
    struct chunk chunk;
    size_t room; /* In rows. */
    struct bytes columns[CODEC_MAX_COLUMNS];
    uint64_t previous[CODEC_MAX_COLUMNS];
    struct codec_habit habits[CODEC_MAX_COLUMNS];
};

int chunk_writer_make_room(struct chunk_writer *w, enum list list, struct heapwire_error *err);

__attribute__((always_inline)) static inline int chunk_writer_add(struct chunk_writer *w, enum list list,
                                                                  const uint64_t *row, struct heapwire_error *err)
{
    if (!w->room) TRY(chunk_writer_make_room(w, list, err));
    struct list_format format = list_format(list);
#pragma GCC unroll 8
    for (unsigned i = 0; i < format.column_count; i++) {
        uint64_t value = format.differences >> i & 1 ? zigzag_encode(row[i] - w->previous[i]) : row[i];
        w->previous[i] = row[i];
        struct bytes *column = &w->columns[i];
        uint8_t *start = column->items;
        column->count = (size_t)(varint_put_small(start + column->count, value) - start);
    }
    w->room--;
    w->chunk.row_count++;
    return 0;
}

/* Writes the rows so far, if there are any, over what an earlier call wrote of the same chunk. */
int chunk_writer_save(struct chunk_writer *w, enum list list, struct store *s, struct codec *codec,
                      struct heapwire_error *err);

/* Saves the chunk and starts the next. */
int chunk_writer_finish(struct chunk_writer *w, enum list list, struct store *s, struct codec *codec,
                        struct heapwire_error *err);

void chunk_writer_clear(struct chunk_writer *w); /* Drops the rows so far. */
void chunk_writer_free(struct chunk_writer *w);

/* Writes codec->blob as the chunk, and gives it an id if it has none. */
int chunk_put(struct chunk *chunk, enum list list, struct store *s, struct codec *codec, struct heapwire_error *err);

/* Makes sure that no chunk of any list is missing or has a damaged row. */
int chunk_directory_check(struct store *s, struct heapwire_error *err);

int chunk_directory_load(struct chunk_directory *out, enum list list, struct store *s, struct heapwire_error *err);

/* Likewise for the chunks that a statement selects. */
int chunk_directory_select(struct chunk_directory *out, enum statement statement, struct store *s,
                           struct heapwire_error *err, const struct value *values, size_t value_count);

/* Fails if those chunks claim more rows than a file of this size is believed to have. */
int chunk_directory_check_rows(const struct chunk_directory *chunks, enum list list, struct store *s,
                               struct heapwire_error *err);

/* A zeroed one is ready. */
struct chunk_reader {
    struct codec codec;
    ARRAY(uint64_t) values;
    /* Of the rows read last. FAR_TIME is NULL in a chunk that leaves it out. */
    const uint64_t *columns[CODEC_MAX_COLUMNS];
    size_t first_row;        /* Where those rows begin in their chunk. */
    uint64_t list_row_count; /* Within chunk_read_list(): of all chunks, to make room at once. */
};

int chunk_read(struct chunk_reader *r, const struct chunk *chunk, enum list list, struct store *s,
               struct heapwire_error *err);

/* Calls visit for a few rows at a time, which stay in the cache however long the chunk is. `wanted` has a bit for each
 * column to decode. */
enum { CHUNK_ALL_COLUMNS = (1 << CODEC_MAX_COLUMNS) - 1 };
typedef int chunk_visit_fn(void *context, const struct chunk_reader *r, size_t row_count, struct heapwire_error *err);
int chunk_visit(struct chunk_reader *r, const struct chunk *chunk, enum list list, unsigned wanted, struct store *s,
                chunk_visit_fn *visit, void *context, struct heapwire_error *err);

/* The same for each chunk of the list in order. The list may have max_rows in all. */
int chunk_read_list(enum list list, size_t max_rows, struct store *s, chunk_visit_fn *visit, void *context,
                    struct heapwire_error *err);

/* Appends all of LIST_TEXTS to out, and makes sure that it ends with a terminator. */
int chunk_read_texts(struct bytes *out, struct store *s, struct heapwire_error *err);

void chunk_reader_free(struct chunk_reader *r);

/* Turns a decoder's HEAPWIRE_EPROTO into an error that names the file, and passes any other result on. */
int store_decoded(struct store *s, int rc, struct heapwire_error *err);

#endif
