/* chosen.h: tells a query that goes through the records in order which are those of a selected allocation.
 *
 * Its memory follows the selected allocations that are live, and not the length of the session. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_CHOSEN_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_CHOSEN_H

#include "server/query/engine/scan.h"

struct chosen_options {
    struct selection selection; /* It borrows what the query's own has. */
    bool kept_suffice;          /* As in struct scan_options. */
    uint64_t to_position;       /* No record from there on is asked about. */
    uint64_t first_unfreed_id;  /* If not 0, chosen_is_unfreed() is asked about the allocations from there on. */
};

struct chosen {
    struct query own;
    struct chosen_options options;
    struct sieve *sieve;
    size_t next_block; /* Those before it have been sifted. */
    struct id_set kept_ids, unfreed_ids, far_positions;
    bool *has_far;    /* By block: it has one of those positions. */
    size_t far_block; /* Of the last one that was added. */
    int rc;

    size_t block;                  /* That was entered last. */
    const struct block_bits *bits; /* NULL before the first. */
};

/* The caller releases *out with chosen_close(), also after a failure. */
int chosen_open(struct query *q, const struct chosen_options *options, struct chosen **out);
void chosen_close(struct chosen *c); /* Accepts NULL. */

/* Goes on to a block that is not folded, nor before the last, and tells whether it has any such record. It may read
 * other blocks, so the caller reads its own afterwards. */
int chosen_enter(struct chosen *c, size_t block, bool *has_any);

/* For a record of that block where view_read_block() has put it, or before the first block for a kept one. */
static inline bool chosen_has(const struct chosen *c, const struct record *r)
{
    if (!c->bits) return id_set_has(&c->kept_ids, r->id);
    const struct blocks *b = &c->own.view->blocks;
    uint64_t first_id = b->items[c->block].info.first_id;
    if (r->id >= first_id) return block_bits_has(c->bits, r->id - first_id);
    return c->has_far[c->block] && id_set_has(&c->far_positions, blocks_position_of(b, c->block, r));
}

/* For an allocation that is live at the horizon, once its block has been entered: whether it is selected. */
static inline bool chosen_is_unfreed(const struct chosen *c, uint64_t id)
{
    return id_set_has(&c->kept_ids, id) || id_set_has(&c->unfreed_ids, id);
}

#endif
