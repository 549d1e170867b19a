/* scan.h: goes through the selected allocations one by one, each with what becomes of it. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_SCAN_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_SCAN_H

#include "server/query/engine/sieve.h"

/* What has become of an allocation by the horizon. */
struct outcome {
    uint64_t unfreed_bytes;
    bool is_unfreed;
};

struct scanned {
    const struct record *record; /* With all its fields. */
    struct outcome outcome;
    struct outcome reservation; /* Of the address space that the same call reserved. */
};

static inline struct totals scanned_totals(const struct view *v, const struct scanned *s)
{
    const struct record *r = s->record;
    struct totals t = totals_of_allocation(view_weigh(v, r->site, r->id, r->size_bytes));
    if (s->outcome.is_unfreed)
        totals_add(&t, totals_of_unfreed(view_weigh(v, r->site, r->id, s->outcome.unfreed_bytes), true));
    return t;
}

struct scan_options {
    bool unfreed_only;
    bool virtual_calls; /* As in AllocationsQuery. */
    /* Before the window, only the allocations that were live at its start or at a snapshot are needed. Without this, a
     * scan there is refused, unless it is of unfreed, lost or kept blocks. */
    bool kept_suffice;
    bool needs_sieve; /* Without it, there is one only if the selection has a filter on more than allocators. */
};

struct scan;

/* It must not read a block. It returns 0 to go on, SCAN_STOP, or a failure. */
enum { SCAN_STOP = 1 };
typedef int scan_fn(void *context, const struct scanned *s);

/* The scan lives in the query's arena. */
int scan_open(struct query *q, struct scan_options options, struct scan **out);

/* Or NULL. It knows nothing of `unfreed_only`, nor of which calls `virtual_calls` lists as one. */
struct sieve *scan_sieve(const struct scan *s);

/* Sizes within which at least `count` of the selected allocations lie, at the top or else at the bottom, as far as that
 * is known without reading a block. The scan must have a sieve. */
int scan_bound_sizes(const struct scan *s, size_t count, bool of_largest, struct bounds *out);

/* Visits the selected allocations in these blocks, in order. Returns SCAN_STOP if visit did. */
int scan_blocks(struct scan *s, struct block_span blocks, scan_fn *visit, void *context);

/* How many allocations scan_blocks() would visit. */
int scan_count(struct scan *s, struct block_span blocks, uint64_t *out);

/* Whether scan_count() of a single block costs less than visiting it. */
bool scan_counts_quickly(const struct scan *s);

/* For those who judge the frees at some positions by their allocations. It refuses if one is a late free of an
 * allocation from before the window, which may not be kept. */
int scan_check_late_frees(struct query *q, uint64_t from, uint64_t to);

/* Opens a scan and runs it over the whole selection. */
int scan_all(struct query *q, struct scan_options options, scan_fn *visit, void *context);

#endif
