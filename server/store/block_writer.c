#include "server/store/block_writer.h"

#include "proto/base/error.h"

/* The odd size keeps the columns' ends out of each other's cache sets. */
enum { COLUMN_BYTES = BLOCK_RECORDS * VARINT_MAX_BYTES + 448 };

int block_writer_init(struct block_writer *w, struct heapwire_error *err)
{
    *w = (struct block_writer){.next_id = 1, .buffer = malloc((size_t)BLOCK_COLUMNS * COLUMN_BYTES)};
    if (!w->buffer) return error_no_memory(err);
    block_writer_start_next(w);
    return 0;
}

void block_writer_start_next(struct block_writer *w)
{
    w->first_id = w->last_far_id = w->next_id;
    w->record_count = w->last_thread = w->last_site[0] = w->last_site[1] = 0;
    memset(w->classes, 0, sizeof w->classes);
    for (size_t i = 0; i < BLOCK_COLUMNS; i++) w->next[i] = w->buffer + i * COLUMN_BYTES;
}

int block_writer_pack(struct block_writer *w, struct codec *codec, struct heapwire_error *err)
{
    codec->blob.count = 0;
    for (size_t i = 0; i < BLOCK_COLUMNS; i++) {
        const uint8_t *start = w->buffer + i * COLUMN_BYTES;

        TRY(codec_pack(codec, start, (size_t)(w->next[i] - start), &w->habits[i], err));
    }
    return 0;
}

void block_writer_free(struct block_writer *w)
{
    free(w->buffer);
    w->buffer = NULL;
}
