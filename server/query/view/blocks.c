/* Reads a view's directories, and its blocks. */
#include "proto/base/numbers.h"
#include "server/query/view/view.h"
#include "server/store/checksum.h"

/* So that a summary can be read without a check at each field. */
static const uint8_t SUMMARY_SLACK[SUMMARY_FIELDS * VARINT_MAX_BYTES + VARINT_MAX_BYTES];

static int read_block_entry(struct view *v, struct cursor *c)
{
    TRY(checksum_check_row(c, 5, true));
    uint64_t record_count = cursor_number(c, 1), allocation_count = cursor_number(c, 2);
    struct block_entry entry = {.info = {v->end.next_id, cursor_number(c, 3), cursor_number(c, 4),
                                         (uint32_t)record_count, (uint32_t)allocation_count},
                                .summary_start = v->summaries.count};
    const struct block_info *info = &entry.info;
    if (cursor_number(c, 0) != v->blocks.count || v->end.position != view_block_start(v->blocks.count) ||
        record_count - 1 >= BLOCK_RECORDS || allocation_count > record_count || info->first_ns < v->end.time_ns ||
        info->last_ns < info->first_ns || info->last_ns >= v->session.duration_ns)
        return store_damaged(v->store, c->err, "its blocks are out of order");
    size_t summary_bytes;
    const void *summary = cursor_blob(c, 5, &summary_bytes);
    TRY(bytes_append(&v->summaries, summary, summary_bytes, c->err));
    entry.summary_end = v->summaries.count;
    v->end = (struct cut){v->end.position + record_count, v->end.next_id + allocation_count, info->last_ns};
    return array_push(&v->blocks, c->err, entry);
}

static int add_sites(void *view, const struct chunk_reader *rows, size_t row_count, struct heapwire_error *err)
{
    struct view *v = view;
    TRY(array_reserve(&v->sites, v->sites.count + row_count, err));
    for (size_t i = 0; i < row_count; i++) {
        uint64_t allocator = rows->columns[SITE_ALLOCATOR][i], stack = rows->columns[SITE_STACK][i];
        uint64_t tag = rows->columns[SITE_TAG][i];
        if (allocator >= v->allocators.count || stack > MAX_NODES || tag > MAX_TAGS)
            return store_damaged(v->store, err, "a site has an unknown allocator, stack or tag");
        v->sites.items[v->sites.count++] = (struct site){(uint32_t)allocator, (uint32_t)stack, (uint32_t)tag};
    }
    return 0;
}

int view_need_contents(struct view *v, struct heapwire_error *err)
{
    if (v->has_contents) return 0;
    TRY(view_need_allocators(v, err));
    v->end = (struct cut){.next_id = 1};
    struct cursor c = store_query(v->store, STMT_SELECT_BLOCKS, err, NO_VALUES);
    while (cursor_next(&c)) c.rc = read_block_entry(v, &c);
    TRY(cursor_close(&c));
    TRY(bytes_append(&v->summaries, SUMMARY_SLACK, sizeof SUMMARY_SLACK, err));
    if (v->end.position != v->record_count) return store_damaged(v->store, err, "some of its blocks are missing");
    v->end.time_ns = v->session.duration_ns;

    /* A capture that hands its survivors over has written the directory itself. */
    if (!v->survivors) TRY(chunk_directory_check(v->store, err));
    TRY(chunk_read_list(LIST_SITES, MAX_SITES, v->store, add_sites, v, err));
    TRY(chunk_directory_load(&v->far_frees, LIST_FAR_FREES, v->store, err));
    TRY(chunk_directory_load(&v->checkpoints, LIST_CHECKPOINTS, v->store, err));
    if (v->summarized) TRY(chunk_directory_load(&v->stored_survivors, LIST_SURVIVORS, v->store, err));
    for (size_t i = 0; i < v->checkpoints.count; i++)
        if (v->checkpoints.items[i].position > v->end.position || v->checkpoints.items[i].row_count > v->sites.count)
            return store_damaged(v->store, err, "a checkpoint lies past the end");
    v->has_contents = true;
    return 0;
}

int view_read_block(struct view *v, size_t block, unsigned wanted, struct heapwire_error *err)
{
    if (v->read_block_plus_1 == block + 1 && !(wanted & ~v->read_columns)) return 0;
    v->read_block_plus_1 = 0;
    v->blocks_decoded++;
    TRY(store_read_blob(v->store, STMT_SELECT_BLOCK_DATA, block, &v->reader.codec.blob, err));
    TRY(store_decoded(v->store, block_decode(&v->reader, &v->blocks.items[block].info, v->sites.count, wanted, err),
                      err));
    v->read_block_plus_1 = block + 1;
    v->read_columns = wanted;
    return 0;
}

size_t view_block_of_id(const struct view *v, uint64_t id)
{
    size_t at = 0;
    for (size_t n = v->blocks.count; n > 1; n -= n / 2)
        if (v->blocks.items[at + n / 2].info.first_id <= id) at += n / 2;
    return at;
}

bool view_next_summary(const struct view *v, size_t block, size_t *at, uint64_t fields[SUMMARY_FIELDS])
{
    if (*at >= v->blocks.items[block].summary_end) return false;
    const uint8_t *next = v->summaries.items + *at;
    for (int i = 0; i < SUMMARY_FIELDS; i++) fields[i] = varint_get(&next);
    *at = (size_t)(next - v->summaries.items);
    return fields[SUMMARY_ALLOCATOR] < v->allocators.count;
}
