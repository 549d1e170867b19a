/* pages.h: what the rules of virtual memory keep beside the live pages. A zeroed one is empty. */
#ifndef HEAPWIRE_SERVER_INGEST_PAGES_H
#define HEAPWIRE_SERVER_INGEST_PAGES_H

#include "server/base/map.h"
#include "server/ingest/range_map.h"

struct pages {
    struct range_map no_access, discarded; /* Committed pages after PROT_NONE alone, or a discard alone. */
    struct range_map huge;                 /* A range's id is the size of its pages. */
    struct map remapping;                  /* By thread: the struct remap of the mremap that it has under way. */
    uint64_t remapping_bytes;
    ARRAY(struct range) fresh;
};

uint64_t pages_memory_bytes(const struct pages *p);
void pages_free(struct pages *p);

#endif
