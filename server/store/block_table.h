/* block_table.h: one block, decoded into an array per field. Only the parts that are asked for are decoded, and nothing
 * in the block is trusted. Threads: one at a time. */
#ifndef HEAPWIRE_SERVER_STORE_BLOCK_TABLE_H
#define HEAPWIRE_SERVER_STORE_BLOCK_TABLE_H

#include "server/store/block.h"
#include "server/store/codec.h"

enum {
    PART_THREADS = 1,
    PART_ORDER = 2,
    PART_LANES = 4,
    PART_SIZES = 8,
    PART_SITES = 16,
    PART_TARGETS = 32,
    PART_TIMES = 64,
    PART_FREES = 128,
    PART_DETAILS = 256,
    PART_ADDRESSES = 512,
    PART_ALL = 1023,
};

/* An array is indexed by record, by allocation or by free, each from 0 in their order. */
struct block_table {
    struct block_info info;
    size_t site_count;
    unsigned parts; /* That have been decoded. */

    /* PART_THREADS */
    uint32_t lane_count;
    uint32_t threads[BLOCK_RECORDS]; /* By lane. A thread may have several. */

    /* PART_ORDER */
    const uint8_t *kinds;
    uint16_t allocation_records[BLOCK_RECORDS], free_records[BLOCK_RECORDS];

    uint16_t lanes[BLOCK_RECORDS];   /* PART_LANES, by record. */
    uint64_t sizes[BLOCK_RECORDS];   /* PART_SIZES, by allocation. */
    uint32_t sites[BLOCK_RECORDS];   /* PART_SITES, by allocation. They are below site_count. */
    uint64_t targets[BLOCK_RECORDS]; /* PART_TARGETS, by free: the id of an earlier allocation. */
    uint64_t times[BLOCK_RECORDS];   /* PART_TIMES, by record. */

    /* PART_FREES, by free. */
    uint32_t free_sites[BLOCK_RECORDS];
    uint64_t free_sizes[BLOCK_RECORDS];

    uint64_t details[BLOCK_RECORDS];   /* PART_DETAILS, by record. */
    uint64_t addresses[BLOCK_RECORDS]; /* PART_ADDRESSES, by record, as struct record has them. */

    uint64_t values[BLOCK_RECORDS]; /* The rest is the decoders' own. */
    struct lane_state states[LANE_STATES];
};

static inline size_t block_free_count(const struct block_info *info)
{
    return info->record_count - info->allocation_count;
}

/* Adds parts from codec->blob, which must be the same since t->parts was 0. One that makes no sense gives
 * HEAPWIRE_EPROTO. */
int block_table_need(struct block_table *t, struct codec *codec, unsigned parts, struct heapwire_error *err);

/* For the decoders. Every column has room for a whole block of the longest values, so its end needs checking only
 * once, afterwards. */
int block_unpack_columns(struct codec *codec, unsigned columns, struct heapwire_error *err);
bool block_decode_order(struct block_table *t, const struct bytes *kinds);
bool block_decode_times(struct block_table *t, const struct bytes *column, const struct bytes *twin);
bool block_decode_details(struct block_table *t, const struct bytes *column);
bool block_decode_addresses(struct block_table *t, const struct bytes *column, unsigned state_count);

#endif
