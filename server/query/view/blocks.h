/* blocks.h: the directory of a session's blocks, and the one block that is decoded. Only the directory knows where
 * a block starts, since blocks differ in length. */
#ifndef HEAPWIRE_SERVER_QUERY_VIEW_BLOCKS_H
#define HEAPWIRE_SERVER_QUERY_VIEW_BLOCKS_H

#include "server/store/block_reader.h"
#include "server/store/moment.h"

struct view;

struct block_entry {
    struct block_info info;
    uint64_t start;                    /* The position of its first record. */
    size_t summary_start, summary_end; /* In blocks.summaries. */
};

struct blocks {
    ARRAY_FIELDS(struct block_entry);
    struct bytes summaries;
    struct moment end; /* Of the session. */

    struct block_bounds *bounds; /* By block, after view_need_bounds(). */

    /* The row of a live session's last block as it was at the view's moment, if its record_count is not 0. */
    struct block_row {
        uint64_t number, record_count, allocation_count, first_ns, last_ns;
    } pinned;
    struct bytes pinned_summary;

    struct block_reader reader;
    size_t read_block_plus_1;
    uint64_t decoded_count;
};

int blocks_read_directory(struct view *v, struct heapwire_error *err); /* For view_need_contents(). */
int blocks_pin_last(struct view *v, struct heapwire_error *err);       /* For view_pin(). */

/* A block that the file has none for gets bounds that hold anything. */
int view_need_bounds(struct view *v, struct heapwire_error *err);

/* Its number in the file. It must not be one that stands for a folded part, as window.h has them. */
uint64_t view_block_number(const struct view *v, size_t block);

/* Decodes a block into v->blocks.reader, where it stays until another is read. wanted has BLOCK_WANT_ bits. It refuses
 * a folded one. */
int view_read_block(struct view *v, size_t block, unsigned wanted, struct heapwire_error *err);

/* Likewise into v->blocks.reader.table, with PART_ bits. */
int view_read_parts(struct view *v, size_t block, unsigned parts, struct heapwire_error *err);

/* Begins on a block with any reader. */
int view_open_block(struct view *v, size_t block, struct block_reader *reader, struct heapwire_error *err);

/* Reads the next entry of a block's summary. *at starts as its summary_start. Returns false at the end. */
bool view_next_summary(const struct view *v, size_t block, size_t *at, uint64_t fields[SUMMARY_FIELDS]);

/* The block that has the allocation, whose id is from 1 to below end.next_id. */
size_t blocks_find_id(const struct blocks *b, uint64_t id);

/* The block that has the record at the position, or the count at the session's end. */
size_t blocks_find_position(const struct blocks *b, uint64_t position);

/* The blocks [first, end) that hold the positions [from, to). */
struct block_span {
    size_t first, end;
};
struct block_span blocks_between(const struct blocks *b, uint64_t from, uint64_t to);

/* As blocks_find_id(), for an id that is within the span, and may well be in the block `likely`, which is too. */
static inline size_t blocks_find_id_near(const struct blocks *b, struct block_span span, size_t likely, uint64_t id)
{
    if (id - b->items[likely].info.first_id < b->items[likely].info.allocation_count) return likely;
    size_t block = span.first;
    for (size_t count = span.end - span.first; count > 1; count -= count / 2)
        block += b->items[block + count / 2].info.first_id <= id ? count / 2 : 0;
    return block;
}

/* For these two, block may be the count. */
static inline uint64_t blocks_start(const struct blocks *b, size_t block)
{
    return block < b->count ? b->items[block].start : b->end.position;
}

static inline uint64_t blocks_first_id(const struct blocks *b, size_t block)
{
    return block < b->count ? b->items[block].info.first_id : b->end.next_id;
}

/* The rest are about the block that was just read. */

/* Before its first record at or after the time. It must have been read with PART_ORDER and PART_TIMES. */
struct moment blocks_find_time(const struct blocks *b, size_t block, uint64_t time_ns);

/* Its records at the positions [from, to). */
struct record_span {
    const struct record *next, *end;
};

static inline struct record_span blocks_records(const struct blocks *b, size_t block, uint64_t from, uint64_t to)
{
    uint64_t start = b->items[block].start, end = start + b->items[block].info.record_count;
    from = from < start ? start : from > end ? end : from;
    to = to < from ? from : to > end ? end : to;
    return (struct record_span){b->reader.records + (from - start), b->reader.records + (to - start)};
}

static inline uint64_t blocks_position_of(const struct blocks *b, size_t block, const struct record *r)
{
    return b->items[block].start + (uint64_t)(r - b->reader.records);
}

/* The record of one of its allocations. */
static inline const struct record *blocks_allocation(const struct blocks *b, size_t block, uint64_t id)
{
    return &b->reader.records[b->reader.table->allocation_records[id - b->items[block].info.first_id]];
}

#endif
