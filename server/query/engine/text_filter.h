/* text_filter.h: finds the stacks that have a text in a function, module or file name, in any letter case. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_TEXT_FILTER_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_TEXT_FILTER_H

#include "server/query/engine/context.h"

/* Sets selection.stacks. */
int query_filter_stacks(struct query *q, const char *text);

#endif
