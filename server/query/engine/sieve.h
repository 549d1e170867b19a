/* sieve.h: finds which allocations of each block are selected. It passes over the blocks that their bounds rule out,
 * decodes only the parts that the filters ask about, and works on a round of many blocks at once, on every processor.
 * The first rounds are small, for the sake of a first page. A sieve lives in the query's arena. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_SIEVE_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_SIEVE_H

#include "server/query/engine/block_bits.h"
#include "server/query/engine/selection.h"

/* Is called as a crew_fn is, for each block that has a selected allocation. */
typedef int sieve_fn(void *context, struct query *own, size_t worker, size_t block, const struct block_bits *bits);

struct sieve {
    struct query *q;
    const bool *blocks;       /* By block: false rules it out. */
    const bool *sites;        /* By site, or NULL for all. */
    struct bounds size_bytes; /* The selection's, which the caller may narrow between rounds. */
    sieve_fn *on_block;       /* Or NULL. */
    void *context;

    struct block_span all, round; /* The first is that of the selection's range. */
    size_t next_round_blocks;
    uint32_t *counts; /* These two are by the blocks of the round. The bits are unset where the count is 0. */
    struct block_bits *bits;
    size_t last_block, reached_block;
    uint64_t threads;
    struct bounds details;
};

/* The arrays are borrowed. */
int sieve_open(struct query *q, const bool *blocks, const bool *sites, struct sieve **out);

/* Unless the round has the block, which is one of s->all, the next goes on from there, or ends there if it lies before.
 * A folded block is a round of its own, and its bits are by the index of each kept row. */
int sieve_cover(struct sieve *s, size_t block);

/* Reports how far the rounds have come, and fails if the query is to stop. */
int sieve_progress(const struct sieve *s, struct query *own);

/* Sets s->size_bytes to any others, and forgets the round. */
void sieve_restart(struct sieve *s, struct bounds size_bytes);

/* For a caller that will go through all of the blocks. */
void sieve_hurry(struct sieve *s);

/* NULL if the block, which is one of the round, has none that is selected. */
static inline const struct block_bits *sieve_bits(const struct sieve *s, size_t block)
{
    return s->counts[block - s->round.first] ? &s->bits[block - s->round.first] : NULL;
}

/* The ids of a round that is not folded are from the first to below the second. */
uint64_t sieve_first_id(const struct sieve *s);
uint64_t sieve_end_id(const struct sieve *s);
bool sieve_passes(struct sieve *s, uint64_t id);

/* For any id, at the cost of a round if it lies in none. It is quick for ids that come in order. */
int sieve_test(struct sieve *s, uint64_t id, bool *passes);

/* Whether any allocation of the round is selected. */
bool sieve_has_any(const struct sieve *s);

#endif
