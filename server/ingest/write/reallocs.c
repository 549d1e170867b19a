#include "server/ingest/write/reallocs.h"

#include "proto/base/numbers.h"

enum {
    CHUNK_ROWS = 8192,
    /* Bounds the work that a peer can cause. An agent has one for each thread that is inside realloc. */
    MAX_PENDING = 1024,
};

static void remove_pending(struct reallocs *r, size_t index)
{
    struct pending_realloc *at = &r->pending.items[index];
    memmove(at, at + 1, (--r->pending.count - index) * sizeof *at);
}

int reallocs_begin(struct reallocs *r, struct realloc_block freed, uint64_t successor, struct heapwire_error *err)
{
    if (r->pending.count == MAX_PENDING) remove_pending(r, 0);
    return array_push(&r->pending, err, (struct pending_realloc){freed, freed.address + zigzag_decode(successor - 1)});
}

static int add_row(struct reallocs *r, struct realloc_block freed, struct realloc_block made,
                   struct heapwire_error *err)
{
    uint64_t row[REALLOC_COLUMNS] = {
        [REALLOC_ID] = made.id,
        [REALLOC_DISTANCE] = freed.id ? made.id - freed.id : 0,
        [REALLOC_COPIED_BYTES] = made.address == freed.address ? 0 : min_u64(freed.size_bytes, made.size_bytes),
    };
    if (!r->list.chunk.row_count) r->list.chunk.low_id = made.id;
    r->list.chunk.high_id = made.id;
    r->unsaved = true;
    return chunk_writer_add(&r->list, LIST_REALLOCS, row, err);
}

int reallocs_end(struct reallocs *r, struct realloc_block made, struct store *s, struct codec *codec,
                 struct heapwire_error *err)
{
    for (size_t i = r->pending.count; i-- > 0;) {
        const struct pending_realloc *p = &r->pending.items[i];
        if (p->next_address != made.address || p->freed.thread != made.thread || p->freed.pool != made.pool) continue;
        TRY(add_row(r, p->freed, made, err));
        remove_pending(r, i);
        return r->list.chunk.row_count < CHUNK_ROWS ? 0 : chunk_writer_finish(&r->list, LIST_REALLOCS, s, codec, err);
    }
    return 0;
}

int reallocs_flush(struct reallocs *r, struct store *s, struct codec *codec, struct heapwire_error *err)
{
    if (!r->unsaved) return 0;
    r->unsaved = false;
    return chunk_writer_save(&r->list, LIST_REALLOCS, s, codec, err);
}

void reallocs_free(struct reallocs *r)
{
    free(r->pending.items);
    chunk_writer_free(&r->list);
    *r = (struct reallocs){0};
}
