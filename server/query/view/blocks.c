#include "server/query/view/blocks.h"

#include "proto/base/search.h"
#include "proto/wire/varint.h"
#include "server/query/view/view.h"
#include "server/store/checksum.h"

/* So that a summary can be read without a check at each field. */
static const uint8_t SUMMARY_SLACK[SUMMARY_FIELDS * VARINT_MAX_BYTES + VARINT_MAX_BYTES];

uint64_t view_block_number(const struct view *v, size_t block)
{
    return v->facts.window.block_number + (block - v->folded.block_count);
}

static int read_block_entry(struct view *v, struct cursor *c)
{
    TRY(checksum_check_row(c, 5, true));
    uint64_t record_count = cursor_number(c, 1), allocation_count = cursor_number(c, 2);
    struct block_entry entry = {.info = {v->blocks.end.next_id, cursor_number(c, 3), cursor_number(c, 4),
                                         (uint32_t)record_count, (uint32_t)allocation_count},
                                .start = v->blocks.end.position,
                                .summary_start = v->blocks.summaries.count};
    const struct block_info *info = &entry.info;
    if (cursor_number(c, 0) != view_block_number(v, v->blocks.count) || record_count - 1 >= BLOCK_RECORDS ||
        allocation_count > record_count || info->first_ns < v->blocks.end.time_ns || info->last_ns < info->first_ns ||
        info->last_ns >= v->session.duration_ns)
        return store_damaged(v->store, c->err, "its blocks are out of order");
    size_t summary_bytes;
    const void *summary = cursor_blob(c, 5, &summary_bytes);
    TRY(bytes_append(&v->blocks.summaries, summary, summary_bytes, c->err));
    entry.summary_end = v->blocks.summaries.count;
    v->blocks.end =
        (struct moment){v->blocks.end.position + record_count, v->blocks.end.next_id + allocation_count, info->last_ns};
    return array_push(&v->blocks, c->err, entry);
}

int blocks_read_directory(struct view *v, struct heapwire_error *err)
{
    struct blocks *b = &v->blocks;
    b->count = b->summaries.count = 0;
    b->end = (struct moment){.next_id = 1};
    TRY(folded_read_directories(v, err));
    struct cursor c = store_query(v->store, STMT_SELECT_BLOCKS, err, NO_VALUES);
    while (cursor_next(&c)) c.rc = read_block_entry(v, &c);
    TRY(cursor_close(&c));
    TRY(bytes_append(&b->summaries, SUMMARY_SLACK, sizeof SUMMARY_SLACK, err));
    if (b->end.position != v->facts.record_count) return store_damaged(v->store, err, "some of its blocks are missing");
    b->end.time_ns = v->session.duration_ns;
    return 0;
}

int view_read_block(struct view *v, size_t block, unsigned wanted, struct heapwire_error *err)
{
    if (v->blocks.read_block_plus_1 == block + 1 && !(wanted & ~v->blocks.read_columns)) return 0;
    if (block < v->folded.block_count) return view_refuse_folded(v, "the single events of that range", err);
    v->blocks.read_block_plus_1 = 0;
    v->blocks.decoded_count++;
    TRY(store_read_blob(v->store, STMT_SELECT_BLOCK_DATA, view_block_number(v, block), &v->blocks.reader.codec.blob,
                        err));
    TRY(store_decoded(v->store,
                      block_decode(&v->blocks.reader, &v->blocks.items[block].info, v->sites.count, wanted, err), err));
    v->blocks.read_block_plus_1 = block + 1;
    v->blocks.read_columns = wanted;
    return 0;
}

size_t blocks_find_id(const struct blocks *b, uint64_t id)
{
    size_t block;
    SEARCH(block, b->count - (b->count > 0), b->items[block + 1].info.first_id <= id);
    return block;
}

size_t blocks_find_position(const struct blocks *b, uint64_t position)
{
    size_t block;
    SEARCH(block, b->count, blocks_start(b, block + 1) <= position);
    return block;
}

struct block_span blocks_between(const struct blocks *b, uint64_t from, uint64_t to)
{
    size_t first = blocks_find_position(b, from);
    return (struct block_span){first, from < to ? blocks_find_position(b, to - 1) + 1 : first};
}

struct moment blocks_find_time(const struct blocks *b, size_t block, uint64_t time_ns)
{
    const struct block_entry *entry = &b->items[block];
    size_t earlier, made;
    SEARCH(earlier, entry->info.record_count, b->reader.records[earlier].time_ns < time_ns);
    SEARCH(made, entry->info.allocation_count, b->reader.allocations[made] < earlier);
    return (struct moment){entry->start + earlier, entry->info.first_id + made, time_ns};
}

bool view_next_summary(const struct view *v, size_t block, size_t *at, uint64_t fields[SUMMARY_FIELDS])
{
    if (*at >= v->blocks.items[block].summary_end) return false;
    const uint8_t *next = v->blocks.summaries.items + *at;
    for (int i = 0; i < SUMMARY_FIELDS; i++) fields[i] = varint_get(&next);
    *at = (size_t)(next - v->blocks.summaries.items);
    return fields[SUMMARY_ALLOCATOR] < v->allocators.count;
}
