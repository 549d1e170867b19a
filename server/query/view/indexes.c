#include "server/query/view/indexes.h"

#include "server/query/view/view.h"

int indexes_read_directories(struct view *v, struct heapwire_error *err)
{
    struct indexes *x = &v->indexes;
    x->far_frees.count = x->checkpoints.count = x->stored_survivors.count = 0;
    TRY(chunk_directory_load(&x->far_frees, LIST_FAR_FREES, v->store, err));
    TRY(chunk_directory_load(&x->checkpoints, LIST_CHECKPOINTS, v->store, err));
    if (v->facts.summarized) TRY(chunk_directory_load(&x->stored_survivors, LIST_SURVIVORS, v->store, err));
    while (v->pinned_site_count && x->checkpoints.count &&
           x->checkpoints.items[x->checkpoints.count - 1].position > v->blocks.end.position)
        x->checkpoints.count--;
    for (size_t i = 0; i < x->checkpoints.count; i++)
        if (x->checkpoints.items[i].position > v->blocks.end.position ||
            x->checkpoints.items[i].position < view_window_position(v) ||
            x->checkpoints.items[i].row_count > v->sites.count)
            return store_damaged(v->store, err, "a checkpoint lies outside its events");
    return 0;
}

static int visit_kept_frees(struct view *v, struct far_search search, far_free_fn *visit, void *context,
                            struct heapwire_error *err)
{
    if (!search.kept_suffice) return view_refuse_folded(v, "the frees of those allocations", err);
    TRY(view_need_kept_frees(v, err));
    const struct kept_records *all = &v->folded.free_rows;
    for (size_t i = folded_find_frees(&v->folded, search.first_id); i < all->count; i++) {
        const struct kept_record *k = &all->items[i];
        if (k->record.id >= search.end_id) break;
        if (k->position < search.from_position || k->position >= search.to_position) continue;
        visit(context, &(struct far_free){k->record.id, k->position, k->record.time_ns, k->record.size_bytes,
                                          k->allocation_site, k->record.kind & ~(RECORD_FREE | RECORD_FAR)});
    }
    return 0;
}

/* The position is within the view's blocks. */
static int look_up_time(struct view *v, uint64_t position, uint64_t *out, struct heapwire_error *err)
{
    struct indexes *x = &v->indexes;
    const struct block_entry *entry = x->times_block_plus_1 ? &v->blocks.items[x->times_block_plus_1 - 1] : NULL;
    if (!entry || position - entry->start >= entry->info.record_count) {
        size_t block = blocks_find_position(&v->blocks, position);
        x->times_block_plus_1 = 0;
        TRY(view_open_block(v, block, &x->times, err));
        TRY(store_decoded(v->store, block_table_need(x->times.table, &x->times.codec, PART_TIMES, err), err));
        x->times_block_plus_1 = block + 1;
        entry = &v->blocks.items[block];
    }
    *out = x->times.table->times[position - entry->start];
    return 0;
}

int far_frees_visit(struct view *v, struct far_search search, far_free_fn *visit, void *context,
                    struct heapwire_error *err)
{
    if (search.first_id >= search.end_id || search.from_position >= search.to_position) return 0;
    struct moment window = v->facts.window.start;
    if (search.from_position < window.position && search.first_id < window.next_id)
        TRY(visit_kept_frees(v, search, visit, context, err));
    /* A chunk may still have rows from before the window. */
    if (search.from_position < window.position) search.from_position = window.position;
    if (search.to_position > v->blocks.end.position) search.to_position = v->blocks.end.position;
    for (size_t i = 0; i < v->indexes.far_frees.count; i++) {
        const struct chunk *chunk = &v->indexes.far_frees.items[i];
        if (chunk->position < search.from_position || chunk->high_id < search.first_id ||
            chunk->low_id >= search.end_id || (search.wants && !search.wants(context, chunk)))
            continue;
        TRY(chunk_read(&v->indexes.reader, chunk, LIST_FAR_FREES, v->store, err));
        const uint64_t *const *columns = v->indexes.reader.columns;
        for (size_t row = 0; row < chunk->row_count; row++) {
            uint64_t id = columns[FAR_ID][row], position = columns[FAR_POSITION][row];
            if (id < search.first_id || id >= search.end_id || position < search.from_position ||
                position >= search.to_position)
                continue;
            if (columns[FAR_SITE][row] >= v->sites.count)
                return store_damaged(v->store, err, "a free has an unknown site");
            uint64_t time_ns = columns[FAR_TIME] ? columns[FAR_TIME][row] : 0;
            if (!columns[FAR_TIME] && search.needs_times) TRY(look_up_time(v, position, &time_ns, err));
            visit(context, &(struct far_free){id, position, time_ns, columns[FAR_SIZE][row],
                                              (uint32_t)columns[FAR_SITE][row], (uint8_t)columns[FAR_KIND][row]});
        }
    }
    return 0;
}
