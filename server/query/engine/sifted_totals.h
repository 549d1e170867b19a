/* sifted_totals.h: the totals of a selection that needs a scan. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_SIFTED_TOTALS_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_SIFTED_TOTALS_H

#include "server/query/engine/context.h"

int sifted_totals_add(struct query *q, struct totals *by_site);

#endif
