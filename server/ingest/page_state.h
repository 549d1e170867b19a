/* page_state.h: what the rules of virtual memory keep beside the live pages. A zeroed one is empty. */
#ifndef HEAPWIRE_SERVER_INGEST_PAGE_STATE_H
#define HEAPWIRE_SERVER_INGEST_PAGE_STATE_H

#include "server/base/map.h"
#include "server/ingest/range_map.h"

struct page_state {
    struct range_map no_access, discarded; /* Committed pages after PROT_NONE alone, or a discard alone. */
    struct range_map huge;                 /* A range's id is the size of its pages. */
    struct map remapping;                  /* By thread: the struct remap of the mremap that it has under way. */
    uint64_t remapping_bytes;
    ARRAY(struct range) fresh;
};

uint64_t page_state_memory_bytes(const struct page_state *p);
void page_state_free(struct page_state *p);

#endif
