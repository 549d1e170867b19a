/* block_format_1.h: decodes a block as format 1 has it, with allocations and frees in the same columns. */
#ifndef HEAPWIRE_SERVER_STORE_BLOCK_FORMAT_1_H
#define HEAPWIRE_SERVER_STORE_BLOCK_FORMAT_1_H

#include "server/store/block_table.h"

enum { FORMAT_1_COLUMNS = 12 };

/* Fills in every part. False if the columns make no sense. */
bool block_decode_format_1(struct block_table *t, const struct bytes columns[FORMAT_1_COLUMNS]);

#endif
