/* judged.h: applies a query's selection to the blocks that a snapshot has judged. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_JUDGED_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_JUDGED_H

#include "server/query/engine/snapshot.h"

/* It lives in the query's arena. */
struct judged_filter {
    struct query *q;
    bool *sites;         /* The caller may clear more of these. */
    struct sieve *sieve; /* For the filters which need a scan. NULL if there are none. */
};

int judged_filter_make(struct query *q, struct judged_filter *out);

/* Visits the verdicts on the selected blocks, by id. */
int judged_visit(const struct judged_filter *f, const struct snapshot *s, verdict_fn *visit, void *context);

#endif
