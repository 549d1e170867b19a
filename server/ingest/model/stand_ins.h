/* stand_ins.h: repairs a wrong guess about which of a pool's blocks a free meant.
 *
 * Say that an old block of 64 bytes and a newer one of 32 both await a free at one address: see superseded.h. A free
 * with size 0 does not say which it means, so it takes the old one. If it meant the newer one, a free of 64 bytes is
 * still to come, and that must then end the block of 32. This table remembers that the newer block may stand in for the
 * old one, or "answers to" its size.
 *
 * There is one for each pool. A zeroed one is empty. */
#ifndef HEAPWIRE_SERVER_INGEST_MODEL_STAND_INS_H
#define HEAPWIRE_SERVER_INGEST_MODEL_STAND_INS_H

#include "server/ingest/model/superseded.h"

struct stand_ins {
    ARRAY(struct stand_in_address) addresses;
    struct map numbers; /* By address: its index plus 1. */
    size_t sweep_count; /* Addresses that are too old are dropped when there are this many in all. */
};

/* The blocks at the free's address with an id below the result answer to its size, or for the second, to some other
 * block's. 0 if none do. */
uint64_t stand_ins_end_id(const struct stand_ins *s, const struct late_free *f);
uint64_t stand_ins_any_end_id(const struct stand_ins *s, const struct late_free *f);

/* The free took a block of this size. Those at its address with an id below end_id now answer to that size, and to the
 * sizes that were added there before. */
int stand_ins_add(struct stand_ins *s, const struct late_free *f, uint64_t block_bytes, uint64_t end_id,
                  struct heapwire_error *err);

/* Every block at the address has had its free, so none is still to come. */
int stand_ins_settle(struct stand_ins *s, uint64_t address, struct heapwire_error *err);

void stand_ins_pass(struct stand_ins *s, struct state_stream *state);
void stand_ins_free(struct stand_ins *s);

#endif
