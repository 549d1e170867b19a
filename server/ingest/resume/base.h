/* base.h: saves and restores the large parts of the model: what is live, the sites' totals, the pools' spare memory and
 * the arenas' members.
 *
 * The blocks tell all but the last, so a commit need not write them. To spare a collector from reading every block of a
 * long session, they are written now and then as the *base*, and only the records after that are replayed. A new base
 * is due after so many records for each live block that its cost is lost in theirs. */
#ifndef HEAPWIRE_SERVER_INGEST_RESUME_BASE_H
#define HEAPWIRE_SERVER_INGEST_RESUME_BASE_H

#include "server/ingest/model/model.h"

/* What has been saved. A zeroed one is for a session that has no base yet. */
struct base {
    uint64_t position, block_number; /* The block is the one that has that position. */
    uint64_t members_end_id;         /* STATE_MEMBERS covers the ids below this. */
};

/* Call it before each commit, with the model flushed. */
int base_save(struct base *b, struct model *m, struct heapwire_error *err);

/* Is called often during long work, which its failure ends. */
typedef int base_progress_fn(void *context, struct heapwire_error *err);

/* For a model that has just been through model_state_pass(). */
int base_restore(struct base *b, struct model *m, base_progress_fn *progress, void *context,
                 struct heapwire_error *err);

/* For base_restore.c. */

/* Where a block begins, and the position within it at which a base holds. */
struct base_place {
    uint64_t block_number, block_start, first_id, position;
};

/* STATE_BASE has what the first passes, then the count of live blocks, and those in the order of their ids. */
void base_pass_totals(struct base_place *place, struct model *m, struct state_stream *s);
void base_pass_block(struct live_block *block, struct live_block *last, struct state_stream *s);

#endif
