/* used.c: writes LIST_EXTENTS, the addresses that each heap and pool has handed out before the window. */
#include "proto/base/numbers.h"
#include "server/ingest/fold/internal.h"
#include "server/store/checksum.h"

enum { MAX_EXTENTS = 1 << 15 };

static uint64_t join_bytes(const struct folder *f)
{
    return max_u64(f->page_bytes, f->window.join_bytes);
}

int used_load(struct folder *f)
{
    struct used *u = &f->used;
    TRY(chunk_directory_load(&u->chunks, LIST_EXTENTS, f->store, f->err));
    for (const struct chunk *chunk = u->chunks.items; chunk < array_end(&u->chunks); chunk++) {
        TRY(chunk_read(&f->reader, chunk, LIST_EXTENTS, f->store, f->err));
        for (size_t i = 0; i < chunk->row_count; i++) {
            uint64_t allocator = f->reader.columns[EXTENT_ALLOCATOR][i], start = f->reader.columns[EXTENT_START][i];
            if (allocator >= u->by_allocator.count)
                return store_damaged(f->store, f->err, "an extent has an unknown allocator");
            struct extent e = {start, add_capped(start, f->reader.columns[EXTENT_SIZE][i])};
            TRY(extents_add(&u->by_allocator.items[allocator], e, join_bytes(f), f->err));
        }
    }
    return 0;
}

/* Gives how many there are beyond the first of each allocator. */
static size_t settle(struct folder *f, uint32_t *checksum)
{
    size_t count = 0;
    *checksum = 0;
    for (struct extents *e = f->used.by_allocator.items; e < array_end(&f->used.by_allocator); e++) {
        if (!e->count) continue;
        extents_settle(e, join_bytes(f));
        count += e->count - 1;
        *checksum =
            checksum_of_values(VALUES(value_number(*checksum), value_blob(e->items, e->count * sizeof *e->items)));
    }
    return count;
}

int used_save(struct folder *f)
{
    struct used *u = &f->used;
    uint32_t checksum;
    /* A pool whose addresses are only handles may never use one twice. */
    while (settle(f, &checksum) > MAX_EXTENTS) f->window.join_bytes = add_capped(join_bytes(f), join_bytes(f));
    if (checksum == u->saved_checksum && u->chunks.count) return 0;
    u->saved_checksum = checksum;
    for (; u->chunks.count; u->chunks.count--)
        TRY(removal_add_chunk(f, LIST_EXTENTS, &u->chunks.items[u->chunks.count - 1]));
    for (size_t allocator = 0; allocator < u->by_allocator.count; allocator++) {
        const struct extents *all = &u->by_allocator.items[allocator];
        for (const struct extent *e = all->items; e < array_end(all); e++)
            TRY(chunk_writer_add(&f->writer, LIST_EXTENTS, (uint64_t[]){allocator, e->start, e->end - e->start},
                                 f->err));
    }
    struct chunk chunk;
    TRY(folder_save_chunk(f, LIST_EXTENTS, &chunk));
    return chunk.id ? array_push(&u->chunks, f->err, chunk) : 0;
}
