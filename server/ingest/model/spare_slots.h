/* spare_slots.h: the memory that a pool has had back, whose old contents keep nothing in a snapshot.
 *
 * It remembers the last free at each address. Once it has several times as many as the pool ever had live blocks, it
 * forgets some, which can only hide a leak. A zeroed set is empty. */
#ifndef HEAPWIRE_SERVER_INGEST_MODEL_SPARE_SLOTS_H
#define HEAPWIRE_SERVER_INGEST_MODEL_SPARE_SLOTS_H

#include "server/ingest/model/heap_block.h"
#include "server/ingest/model/spans.h"

struct spare_slots {
    struct heap_block *slots; /* A slot's id is that of the first allocation after the free. */
    size_t capacity, count;
    uint64_t peak_live_count;
};

/* `live_count` is what the pool has left. */
int spare_slots_add(struct spare_slots *s, const struct taken_list *freed, uint64_t next_id, uint64_t live_count,
                    struct heapwire_error *err);

void spare_slots_pass(struct spare_slots *s, struct state_stream *state);

#endif
