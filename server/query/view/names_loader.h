/* names_loader.h: makes a session's frames from its lists of nodes, code addresses and symbols. Threads: any. */
#ifndef HEAPWIRE_SERVER_QUERY_VIEW_NAMES_LOADER_H
#define HEAPWIRE_SERVER_QUERY_VIEW_NAMES_LOADER_H

#include "server/query/view/names.h"
#include "server/store/store.h"

/* The caller releases *out with names_free(). It is NULL after a failure. */
int names_load(struct store *s, struct names **out, struct heapwire_error *err);

#endif
