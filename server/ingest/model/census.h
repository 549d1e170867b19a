/* census.h: finds what was live at one moment, in short steps between which the model goes on.
 *
 * An allocation that no free touches meanwhile is met once on the way through the model. Any other had the bytes that
 * those frees take, and whatever is left of it at the end. Threads: the model is not to be in use during a call that
 * takes it. */
#ifndef HEAPWIRE_SERVER_INGEST_MODEL_CENSUS_H
#define HEAPWIRE_SERVER_INGEST_MODEL_CENSUS_H

#include "server/ingest/model/model.h"

struct census_list {
    ARRAY_FIELDS(struct live_block);
};

struct census {
    struct watch watch;
    uint64_t heap_hash, address; /* How far it has come. */
    size_t allocator;
    bool is_done;
    ARRAY(struct census_list) met; /* In pieces, so that none has to be moved as they grow. */
    struct census_list splits;
};

/* It must not move until census_leave(), which is needed unless the model has been freed. */
void census_begin(struct census *c, struct model *m);
int census_step(struct census *c, struct model *m, struct heapwire_error *err); /* Until c->is_done. */
void census_leave(struct census *c, struct model *m);

/* Fills an empty set. */
int census_finish(struct census *c, struct survivors *out, struct heapwire_error *err);
void census_free(struct census *c);

#endif
