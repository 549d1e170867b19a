/* rows.h: puts single allocations and frees into an answer. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_ROWS_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_ROWS_H

#include "server/query/engine/answer.h"
#include "server/query/engine/scan.h"

struct row {
    struct record record;
    uint64_t unfreed_bytes, unfreed_reserved_bytes;
};

static inline struct row row_of(const struct scanned *s)
{
    return (struct row){*s->record, s->outcome.unfreed_bytes, s->reservation.unfreed_bytes};
}

/* The id is from 1 to below the next at the end. One that is folded and not kept is refused. */
int rows_read_allocation(struct query *q, uint64_t id, struct record *out);

int rows_send_allocation(struct answer *a, const struct row *row, bool with_stack);

/* The record's address must be filled in. */
int rows_send_free(struct answer *a, const struct record *record);

#endif
