/* block_reader.h: decodes one block, trusting nothing in it. A zeroed reader is ready. */
#ifndef HEAPWIRE_SERVER_STORE_BLOCK_READER_H
#define HEAPWIRE_SERVER_STORE_BLOCK_READER_H

#include "server/store/block.h"
#include "server/store/codec.h"

/* Kind, id, site and size are always decoded. */
enum {
    BLOCK_WANT_TIMES = 1,
    BLOCK_WANT_REST = 2, /* Address, thread and detail. */
    BLOCK_WANT_ALL = BLOCK_WANT_TIMES | BLOCK_WANT_REST,
};

struct block_reader {
    struct codec codec;
    struct record *records;
    uint16_t *allocations; /* For each id from first_id: the index of its record. */
};

/* Decodes r->codec.blob. Sites are below site_count. A blob that makes no sense gives HEAPWIRE_EPROTO. */
int block_decode(struct block_reader *r, const struct block_info *info, size_t site_count, unsigned wanted,
                 struct heapwire_error *err);

void block_reader_free(struct block_reader *r);

#endif
