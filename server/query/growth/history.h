/* history.h: the live bytes of each selected stack at many moments, from one pass over what outlives a moment. */
#ifndef HEAPWIRE_SERVER_QUERY_GROWTH_HISTORY_H
#define HEAPWIRE_SERVER_QUERY_GROWTH_HISTORY_H

#include "server/query/growth/replacement.h"

/* By how much a stack's live bytes differ from those at the moment before, or from 0 at the first. It wraps. */
struct change {
    uint32_t site; /* One of the sites that read as this stack. */
    uint32_t moment;
    uint64_t bytes;
    uint64_t variance; /* Of a sample: by how much that of the live bytes differs. It wraps too. */
    /* That of the blocks which are new at this moment and still live at the last. Where that is not known, 0. */
    uint64_t lasting_variance;
};

struct changes {
    ARRAY_FIELDS(struct change);
};

/* The moments are in order, and have passed query_check_moment(). The changes come by site and then by moment, and none
 * is 0. The caller frees out->items, also after a failure. `replacement`, unless NULL, is told of the blocks of all
 * stacks, selected or not, under the same sites as the changes. */
int history_of_stacks(struct query *q, const struct moment *moments, size_t moment_count, struct changes *out,
                      struct replacement *replacement);

#endif
