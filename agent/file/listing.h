/* listing.h: the ledger as the SnapshotBlocks of one snapshot. For the sender's thread, while the title stands. */
#ifndef HEAPWIRE_AGENT_FILE_LISTING_H
#define HEAPWIRE_AGENT_FILE_LISTING_H

#include "agent/file/ledger.h"
#include "proto/wire/varint.h"

enum { LISTING_COLUMN_BYTES = 28 << 10 };

/* Starts as zeros. */
struct listing {
    struct page_buffer blocks, mappings; /* Of struct listed. */
    size_t given_block_count, given_mapping_count;
    bool is_made;
    uint8_t columns[LISTING_COLUMN_BYTES + 8 * VARINT_MAX_BYTES];
};

/* Fills in the next message but for its id, until one is `last`. Its columns last until the next call. */
void listing_next(struct listing *list, const struct ledger *l, Heapwire__SnapshotBlocks *out);
void listing_end(struct listing *list); /* It can then begin anew. */

#endif
