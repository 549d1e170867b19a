#include "server/query/view/blocks.h"

#include "proto/base/search.h"
#include "proto/wire/varint.h"
#include "server/query/view/view.h"
#include "server/store/checksum.h"
#include "server/store/format.h"

/* So that a summary can be read without a check at each field. */
static const uint8_t SUMMARY_SLACK[SUMMARY_FIELDS * VARINT_MAX_BYTES + VARINT_MAX_BYTES];

uint64_t view_block_number(const struct view *v, size_t block)
{
    return v->facts.window.block_number + (block - v->folded.block_count);
}

static int read_row(struct cursor *c, struct block_row *row, struct bytes *summary)
{
    TRY(checksum_check_row(c, 5, true));
    *row = (struct block_row){cursor_number(c, 0), cursor_number(c, 1), cursor_number(c, 2), cursor_number(c, 3),
                              cursor_number(c, 4)};
    size_t summary_bytes;
    const void *data = cursor_blob(c, 5, &summary_bytes);
    return bytes_append(summary, data, summary_bytes, c->err);
}

/* Its summary has just been added. */
static int add_entry(struct view *v, struct block_row row, struct heapwire_error *err)
{
    struct blocks *b = &v->blocks;
    if (row.number != view_block_number(v, b->count) || row.record_count - 1 >= BLOCK_RECORDS ||
        row.allocation_count > row.record_count || row.first_ns < b->end.time_ns || row.last_ns < row.first_ns ||
        row.last_ns >= v->session.duration_ns)
        return store_damaged(v->store, err, "its blocks are out of order");
    struct block_entry entry = {
        .info = {b->end.next_id, row.first_ns, row.last_ns, (uint32_t)row.record_count, (uint32_t)row.allocation_count},
        .start = b->end.position,
        .summary_start = b->count ? b->items[b->count - 1].summary_end : 0,
        .summary_end = b->summaries.count};
    b->end = (struct moment){b->end.position + row.record_count, b->end.next_id + row.allocation_count, row.last_ns};
    return array_push(b, err, entry);
}

static int read_entry(void *view, struct cursor *c)
{
    struct view *v = view;
    struct block_row row;
    TRY(read_row(c, &row, &v->blocks.summaries));
    return add_entry(v, row, c->err);
}

int blocks_pin_last(struct view *v, struct heapwire_error *err)
{
    struct cursor c = store_query(v->store, STMT_SELECT_BLOCK_ROW, err, VALUES(value_number(v->facts.block_count - 1)));
    if (cursor_next(&c)) c.rc = read_row(&c, &v->blocks.pinned, &v->blocks.pinned_summary);
    return cursor_close(&c);
}

int blocks_read_directory(struct view *v, struct heapwire_error *err)
{
    struct blocks *b = &v->blocks;
    b->count = b->summaries.count = 0;
    b->end = (struct moment){.next_id = 1};
    TRY(folded_read_directories(v, err));
    uint64_t most_count = !v->pinned_site_count    ? UINT64_MAX
                          : b->pinned.record_count ? b->pinned.number - v->facts.window.block_number
                                                   : 0;
    TRY(store_visit_rows(v->store, STMT_SELECT_BLOCKS, 0, most_count, value_number(0), read_entry, v, err));
    if (b->pinned.record_count) {
        TRY(bytes_append(&b->summaries, b->pinned_summary.items, b->pinned_summary.count, err));
        TRY(add_entry(v, b->pinned, err));
    }
    TRY(bytes_append(&b->summaries, SUMMARY_SLACK, sizeof SUMMARY_SLACK, err));
    if (b->end.position != v->facts.record_count) return store_damaged(v->store, err, "some of its blocks are missing");
    b->end.time_ns = v->session.duration_ns;
    return 0;
}

struct bounds_reader {
    const struct view *view;
    struct block_bounds *bounds;
};

/* Those of a live session's last block may have widened since the view's moment. */
static int read_bounds(void *bounds_reader, struct cursor *c)
{
    const struct bounds_reader *r = bounds_reader;
    const struct view *v = r->view;
    TRY(checksum_check_row(c, 8, false));
    uint64_t index = cursor_number(c, 0) - v->facts.window.block_number;
    if (index < v->blocks.count - v->folded.block_count)
        r->bounds[v->folded.block_count + index] = (struct block_bounds){{cursor_number(c, 1), cursor_number(c, 2)},
                                                                         {cursor_number(c, 3), cursor_number(c, 4)},
                                                                         {cursor_number(c, 5), cursor_number(c, 6)},
                                                                         cursor_number(c, 7)};
    return 0;
}

int view_need_bounds(struct view *v, struct heapwire_error *err)
{
    static const struct block_bounds anything = {{0, UINT64_MAX}, {0, UINT64_MAX}, {0, UINT64_MAX}, UINT64_MAX};
    if (v->blocks.bounds) return 0;
    bool has_table;
    TRY(format_has_table(v->store, "block_bounds", &has_table, err));
    struct bounds_reader r = {v, malloc((v->blocks.count + 1) * sizeof *r.bounds)};
    if (!r.bounds) return error_no_memory(err);
    for (size_t i = 0; i < v->blocks.count; i++) r.bounds[i] = anything;
    int rc = store_visit_rows(v->store, STMT_SELECT_BLOCK_BOUNDS, v->facts.window.block_number,
                              has_table ? v->blocks.count : 0, value_number(0), read_bounds, &r, err);
    if (rc == 0)
        v->blocks.bounds = r.bounds;
    else
        free(r.bounds);
    return rc;
}

int view_open_block(struct view *v, size_t block, struct block_reader *reader, struct heapwire_error *err)
{
    if (block < v->folded.block_count) return view_refuse_folded(v, "the single events of that range", err);
    v->blocks.decoded_count++;
    TRY(store_read_blob(v->store, STMT_SELECT_BLOCK_DATA, view_block_number(v, block), &reader->codec.blob, err));
    return block_open(reader, &v->blocks.items[block].info, v->sites.count, err);
}

int view_read_parts(struct view *v, size_t block, unsigned parts, struct heapwire_error *err)
{
    struct blocks *b = &v->blocks;
    if (b->read_block_plus_1 != block + 1) {
        b->read_block_plus_1 = 0;
        TRY(view_open_block(v, block, &b->reader, err));
        b->read_block_plus_1 = block + 1;
    }
    return store_decoded(v->store, block_table_need(b->reader.table, &b->reader.codec, parts, err), err);
}

int view_read_block(struct view *v, size_t block, unsigned wanted, struct heapwire_error *err)
{
    TRY(view_read_parts(v, block, 0, err));
    return store_decoded(v->store, block_need_records(&v->blocks.reader, wanted, err), err);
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
    SEARCH(earlier, entry->info.record_count, b->reader.table->times[earlier] < time_ns);
    SEARCH(made, entry->info.allocation_count, b->reader.table->allocation_records[made] < earlier);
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
