/* folded_rows.h: the rows of the lists that folding writes, to and from their columns. */
#ifndef HEAPWIRE_SERVER_STORE_FOLDED_ROWS_H
#define HEAPWIRE_SERVER_STORE_FOLDED_ROWS_H

#include "server/store/chunks.h"
#include "server/store/totals.h"

enum { KEPT_CHUNK_ROWS = 4096 }; /* The most in a chunk of LIST_KEPT_ALLOCATIONS or LIST_KEPT_FREES. */

/* A row of either of those lists. */
struct kept_record {
    struct record record;     /* A free has RECORD_FAR. */
    uint64_t position;        /* Stored only for a free. */
    uint32_t allocation_site; /* Likewise. */
};

struct kept_records {
    ARRAY_FIELDS(struct kept_record);
};

int kept_records_add(struct chunk_writer *w, enum list list, const struct kept_record *k, struct heapwire_error *err);

/* Appends a chunk's rows, and checks that their sites are below site_count and their ids within the chunk's. */
int kept_records_read(struct kept_records *out, const struct chunk *chunk, enum list list, size_t site_count,
                      struct chunk_reader *reader, struct store *s, struct heapwire_error *err);

/* What the records between two moments did under one site. The live figures are under the allocation's site. */
struct history_row {
    struct tally figures, variance;
};

int history_rows_add(struct chunk_writer *w, uint32_t site, const struct history_row *row, struct heapwire_error *err);

/* Visits the rows of a chunk of LIST_HISTORY. visit must not use the reader. */
typedef int history_row_fn(void *context, uint32_t site, const struct history_row *row);
int history_rows_read(const struct chunk *chunk, size_t site_count, struct chunk_reader *reader, struct store *s,
                      history_row_fn *visit, void *context, struct heapwire_error *err);

/* Loads the directory of a list that is in the order of its chunks' positions, and not of their ids. */
int folded_directory_load(struct chunk_directory *out, enum list list, struct store *s, struct heapwire_error *err);

#endif
