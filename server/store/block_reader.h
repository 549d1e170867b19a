/* block_reader.h: decodes one block, into its table or into records. A zeroed reader is ready. A blob that makes no
 * sense gives HEAPWIRE_EPROTO. */
#ifndef HEAPWIRE_SERVER_STORE_BLOCK_READER_H
#define HEAPWIRE_SERVER_STORE_BLOCK_READER_H

#include "server/store/block_table.h"

/* The fields of a record. Kind, id, site and size are always decoded. */
enum {
    BLOCK_WANT_TIMES = 1,
    BLOCK_WANT_REST = 2, /* Address, thread and detail. */
    BLOCK_WANT_ALL = BLOCK_WANT_TIMES | BLOCK_WANT_REST,
};

struct block_reader {
    struct codec codec;
    struct block_table *table;
    struct record *records;
    bool has_records;
    unsigned fields; /* That the records have. */
};

/* Begins with what is in r->codec.blob, and decodes nothing yet. Sites must be below site_count. */
int block_open(struct block_reader *r, const struct block_info *info, size_t site_count, struct heapwire_error *err);

/* Fills r->records. `wanted` has BLOCK_WANT_ bits. */
int block_need_records(struct block_reader *r, unsigned wanted, struct heapwire_error *err);

/* Both of those. */
int block_decode(struct block_reader *r, const struct block_info *info, size_t site_count, unsigned wanted,
                 struct heapwire_error *err);

void block_reader_free(struct block_reader *r);

#endif
