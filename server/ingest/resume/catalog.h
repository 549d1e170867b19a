/* catalog.h: reads a session's allocators, stacks, tags and sites back into the tables that ingest keeps of them. The
 * file has nearly all of that, and STATE_TAGS has the rest. */
#ifndef HEAPWIRE_SERVER_INGEST_RESUME_CATALOG_H
#define HEAPWIRE_SERVER_INGEST_RESUME_CATALOG_H

#include "server/ingest/decode/definitions.h"

/* How much of the definitions STATE_TAGS covers. */
struct catalog_extent {
    size_t tag_count, node_count;
};

/* Adds what has been defined since, and moves *saved on. */
int catalog_save(const struct definitions *d, const struct recorder *r, struct catalog_extent *saved,
                 struct heapwire_error *err);

/* Both must be new. It leaves the modules and code addresses to the caller. */
int catalog_restore(struct definitions *d, struct recorder *r, struct catalog_extent *saved,
                    struct heapwire_error *err);

#endif
