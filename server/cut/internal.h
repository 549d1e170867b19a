/* internal.h: what the files behind cut.h share. */
#ifndef HEAPWIRE_SERVER_CUT_INTERNAL_H
#define HEAPWIRE_SERVER_CUT_INTERNAL_H

#include "server/query/engine/context.h"

struct cut {
    struct query q; /* On the source. */
    struct store *source, *store;
    struct moment from, to;
    struct allocator *allocators;     /* By id, as of `to`. */
    uint64_t last_folded_ns, last_ns; /* Of the last record before each of the two. */
    struct codec codec;
};

/* Writes the blocks of the range and their far frees, and fills in the allocators' peaks and the last times. */
int cut_write_blocks(struct cut *c);

#endif
