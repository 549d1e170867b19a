/* checksum.h: guards the rows of `blocks` and `chunks`, which SQLite would read damaged without a word. */
#ifndef HEAPWIRE_SERVER_STORE_CHECKSUM_H
#define HEAPWIRE_SERVER_STORE_CHECKSUM_H

#include "server/store/store.h"

/* The CRC-32 of the values in order: 8 little-endian bytes for a number, and its own bytes for a blob. */
uint32_t checksum_of_values(const struct value *values, size_t value_count);

/* As store_run(), with the values' checksum as one more value. Takes up to 8. */
int checksum_put_row(struct store *s, enum statement statement, struct heapwire_error *err, const struct value *values,
                     size_t value_count);

/* Checks a row that has number_count numbers, which are up to 8, then a blob if has_blob, and then their checksum. */
int checksum_check_row(struct cursor *c, int number_count, bool has_blob);

#endif
