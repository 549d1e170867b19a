#include "server/ingest/model/unmatched.h"

#include "proto/base/numbers.h"

enum { CHUNK_ROWS = 1 << 14 };

static int store_older_free(struct unmatched *u, struct recorder *r, const uint64_t row[OLDER_COLUMNS])
{
    TRY(chunk_writer_add(&u->older_frees, LIST_OLDER_FREES, row, &r->failure));
    if (u->older_frees.chunk.row_count < CHUNK_ROWS) return 0;
    return chunk_writer_finish(&u->older_frees, LIST_OLDER_FREES, r->store, &r->codec, &r->failure);
}

void unmatched_add_free(struct unmatched *u, struct recorder *r, const struct origin *o, uint32_t allocator,
                        uint64_t size_bytes)
{
    uint32_t stack = recorder_describe_site(r, allocator, o->stack).stack;
    u->unsaved = true;
    if (allocator == ALLOCATOR_HEAP && u->began_late)
        u->older_heap_bytes = add_capped(u->older_heap_bytes, size_bytes);
    else if (allocator == ALLOCATOR_HEAP && !u->heap_free_count++)
        u->first_free_stack = stack;
    if (u->began_late && !r->failure.code)
        store_older_free(u, r, (const uint64_t[]){o->time_ns, allocator, stack, size_bytes});
}

void unmatched_add_heap_block(struct unmatched *u, const struct recorder *r, uint32_t site)
{
    if (map_get(&u->unpaired_sites, site)) return;
    u->unsaved = true;
    if (!u->heap_block_count++ && site < r->sites.count) u->first_block_stack = r->sites.items[site].stack;
}

int unmatched_flush(struct unmatched *u, struct recorder *r, struct heapwire_error *err)
{
    if (!u->unsaved) return 0;
    u->unsaved = false;
    TRY(chunk_writer_save(&u->older_frees, LIST_OLDER_FREES, r->store, &r->codec, err));
    return store_run(r->store, STMT_SET_UNMATCHED, err,
                     VALUES(value_number(u->heap_free_count), value_number(u->first_free_stack),
                            value_number(u->heap_block_count), value_number(u->first_block_stack),
                            value_number(u->older_heap_bytes)));
}

void unmatched_free(struct unmatched *u)
{
    map_free(&u->unpaired_sites);
    chunk_writer_free(&u->older_frees);
}
