/* replacement.h: in a session that began late, a cache of constant size seems to grow while its entries are replaced,
 * since the old ones were never counted. This finds how much of each stack's rise only took the place of older blocks.
 * docs/meanings.md has the rules. */
#ifndef HEAPWIRE_SERVER_QUERY_REPLACEMENT_H
#define HEAPWIRE_SERVER_QUERY_REPLACEMENT_H

#include "server/query/context.h"

/* The blocks of one size class that a site gained, or that a stack freed of the older ones. */
struct size_group {
    uint32_t owner; /* The site, or the stack that freed. */
    uint32_t allocator, size_class;
    uint32_t node; /* How far outward on its stack the matching has come. */
    int64_t count, bytes;
    bool is_free;
};

/* A zeroed one is empty. */
struct replacement {
    ARRAY(struct size_group) groups;
    struct map group_by_key; /* The index plus 1. */
    struct site_gain *gains; /* By site, once replacement_match() has found any older free. */
};

/* Counts a block that is live at the last moment and not at the first, or with count -1 the other way round. */
int replacement_add_block(struct replacement *r, const struct view *v, uint32_t site, uint64_t size_bytes, int count,
                          struct heapwire_error *err);

/* Sets those blocks against the older ones that were freed between the first moment and the last. */
int replacement_match(struct replacement *r, struct query *q, const struct cut *moments, size_t moment_count);

/* How much of the site's rise is replacement. It is all of it where the rest is within chance. */
uint64_t replacement_bytes(const struct replacement *r, uint32_t site, uint64_t rise_bytes);

void replacement_free(struct replacement *r);

#endif
