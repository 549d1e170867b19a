/* model_state.h: passes the small parts of the model, which the blocks do not tell. base.h has the large ones. */
#ifndef HEAPWIRE_SERVER_INGEST_RESUME_MODEL_STATE_H
#define HEAPWIRE_SERVER_INGEST_RESUME_MODEL_STATE_H

#include "server/ingest/model/model.h"

/* To be written, the model must be flushed. To be read, it must be new but for catalog_restore(), and it then begins a
 * new block. */
void model_state_pass(struct model *m, struct state_stream *s);

#endif
