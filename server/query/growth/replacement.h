/* replacement.h: in a session that began late, a cache of constant size seems to grow while its entries are replaced,
 * since the old ones were never counted. This finds how much of each stack's rise only took the place of older blocks.
 * docs/meanings.md has the rules. */
#ifndef HEAPWIRE_SERVER_QUERY_GROWTH_REPLACEMENT_H
#define HEAPWIRE_SERVER_QUERY_GROWTH_REPLACEMENT_H

#include "server/query/engine/selection.h"

/* The blocks of one size class that a site gained, or that a stack freed of the older ones. */
struct size_group {
    uint32_t owner; /* The site, or the stack that freed. */
    uint32_t allocator, size_class;
    uint32_t node; /* How far outward on its stack the matching has come. */
    int64_t count, bytes;
    bool is_free, has_several_sizes;
    /* Of frees: */
    bool is_release;   /* They far outnumber the new blocks of their size. */
    uint32_t last_run; /* The index plus 1. */
};

/* How many of a group's frees came before a moment. Each cycle with any has one. */
struct free_run {
    uint32_t earlier_run, moment; /* The first is an index plus 1. */
    uint64_t count_so_far;
};

/* A zeroed one is empty. */
struct replacement {
    ARRAY(struct size_group) groups;
    struct map group_by_key; /* The index plus 1. */
    ARRAY(struct free_run) runs;
    /* Once replacement_match() has found any older free: */
    struct site_gain *gains; /* By site. */
    struct pairing *pairings;
    uint32_t pairing_count;
};

/* Counts a block that is live at the last moment and not at the first, or with count -1 the other way round. */
int replacement_add_block(struct replacement *r, const struct view *v, uint32_t site, uint64_t size_bytes, int count,
                          struct heapwire_error *err);

/* Sets those blocks against the older ones that were freed between the first moment and the last. */
int replacement_match(struct replacement *r, struct query *q, const struct moment *moments, size_t moment_count);

/* How much of the site's rise is replacement. Where its sizes vary, that is all of it if the rest is within chance. */
uint64_t replacement_bytes(const struct replacement *r, uint32_t site, uint64_t rise_bytes);

/* Takes replaced_bytes out of the site's changes, which are by moment, in the cycles when the older blocks were freed,
 * and adds them to the first. That gives the changes which a capture from the start would have seen. */
void replacement_take_out(const struct replacement *r, uint32_t site, uint64_t replaced_bytes, uint64_t *changes);

void replacement_free(struct replacement *r);

#endif
