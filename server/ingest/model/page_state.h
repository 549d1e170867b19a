/* page_state.h: what the rules of virtual memory know of pages, as layers of ranges, and what an mremap carries from
 * its old range to its new one. A zeroed state is empty. */
#ifndef HEAPWIRE_SERVER_INGEST_MODEL_PAGE_STATE_H
#define HEAPWIRE_SERVER_INGEST_MODEL_PAGE_STATE_H

#include "server/ingest/model/spans.h"

/* The first three are the allocators' own ranges. */
enum layer {
    LAYER_VIRTUAL = ALLOCATOR_VIRTUAL,
    LAYER_RESERVED = ALLOCATOR_RESERVED,
    LAYER_MAPPED = ALLOCATOR_MAPPED,
    LAYER_NO_ACCESS = ALLOCATOR_FIXED_COUNT, /* Committed pages after PROT_NONE alone, */
    LAYER_DISCARDED,                         /* or after a discard alone. */
    LAYER_HUGE,                              /* A range's id is the size of its pages. */
    LAYER_END
};

struct page_state {
    struct range_map no_access, discarded, huge;
    struct map remapping; /* By thread: the struct remap of the mremap that it has under way. */
    uint64_t remapping_bytes;
    struct map heap_stacks; /* The stacks from which the heap's allocator has mapped memory. */
    ARRAY(struct range) fresh;
};

/* `spans` is by allocator. */
struct range_map *page_state_layer(struct page_state *p, struct spans *spans, enum layer layer);

/* The ranges are in order and count from the start of the old range. A layer that growth would be part of has one more,
 * from the old size on. */
struct remap {
    uint64_t page_bytes;
    ARRAY(struct range) layers[LAYER_END];
};

/* Keeps the layers of the old range, whose id is the size of its pages, for the thread's next event. */
int page_state_begin_remap(struct page_state *p, struct spans *spans, uint32_t thread, struct range old,
                           struct heapwire_error *err);

/* NULL if the thread has begun none. The caller releases it with remap_free(), which accepts NULL. */
struct remap *page_state_end_remap(struct page_state *p, uint32_t thread);
void remap_free(struct remap *remap);

void page_state_pass(struct page_state *p, struct state_stream *s);
uint64_t page_state_memory_bytes(const struct page_state *p);
void page_state_free(struct page_state *p);

#endif
