/* unmatched.h: keeps the frees that match no allocation, and the heap blocks whose free was never seen. In a capture
 * that began late, such a free is of an older block, and is stored with its size. In any other, it shows that calls get
 * past the hooks. A zeroed one is empty. */
#ifndef HEAPWIRE_SERVER_INGEST_MODEL_UNMATCHED_H
#define HEAPWIRE_SERVER_INGEST_MODEL_UNMATCHED_H

#include "server/ingest/write/recorder.h"

struct unmatched {
    bool began_late;
    uint64_t heap_free_count, heap_block_count, older_heap_bytes;
    uint32_t first_free_stack, first_block_stack;
    struct map unpaired_sites; /* Those whose blocks the OS may free past the hooks. */
    struct chunk_writer older_frees;
    bool unsaved;
};

/* size_bytes is 0 if it is not known. A failure stays in r->failure. */
void unmatched_add_free(struct unmatched *u, struct recorder *r, const struct origin *o, uint32_t allocator,
                        uint64_t size_bytes);

/* A live heap block of this site has been allocated over. */
void unmatched_add_heap_block(struct unmatched *u, const struct recorder *r, uint32_t site);

int unmatched_flush(struct unmatched *u, struct recorder *r, struct heapwire_error *err);
void unmatched_free(struct unmatched *u);

#endif
