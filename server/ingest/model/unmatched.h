/* unmatched.h: keeps the frees that match no allocation, and the blocks whose free was never seen. In a capture that
 * began late, such a free is of an older block, and is stored with its size. In any other, it shows that calls get past
 * the hooks, of the heap or of a custom allocator that has some. A zeroed one is empty. */
#ifndef HEAPWIRE_SERVER_INGEST_MODEL_UNMATCHED_H
#define HEAPWIRE_SERVER_INGEST_MODEL_UNMATCHED_H

#include "server/ingest/state/state.h"
#include "server/ingest/write/recorder.h"

/* Of one allocator. */
struct mismatches {
    uint64_t free_count, block_count;
    uint32_t first_free_stack, first_block_stack;
};

struct unmatched {
    bool began_late;
    uint64_t older_heap_bytes;
    struct mismatches heap;
    /* By allocator. All are counted, because the agent may tell of a hook only after its first calls. */
    ARRAY(struct mismatches) custom;
    ARRAY(uint16_t) hooked_keys;
    struct map unpaired_sites; /* Those whose blocks the OS may free past the hooks. */
    struct chunk_writer older_frees;
    bool unsaved;
};

/* size_bytes is 0 if it is not known. A failure stays in r->failure. */
void unmatched_add_free(struct unmatched *u, struct recorder *r, const struct origin *o, uint32_t allocator,
                        uint64_t size_bytes);

/* A live heap block of this site has been allocated over. */
void unmatched_add_heap_block(struct unmatched *u, const struct recorder *r, uint32_t site);

/* Makes room for a custom allocator, which must come before any other call about it. */
int unmatched_add_custom(struct unmatched *u, uint32_t allocator, struct heapwire_error *err);

/* That many live ranges of a custom allocator have been allocated over, the first of this site. */
void unmatched_add_ranges(struct unmatched *u, const struct recorder *r, uint32_t allocator, uint32_t site,
                          uint64_t count);
void unmatched_claim_ranges(struct unmatched *u, uint32_t allocator, uint64_t count); /* Their free has come late. */

/* The custom allocator with this id is recorded through hooks, so its counts are to be stored. */
int unmatched_note_hooked(struct unmatched *u, uint32_t key, struct heapwire_error *err);

int unmatched_flush(struct unmatched *u, struct recorder *r, struct heapwire_error *err);
void unmatched_pass(struct unmatched *u, struct state_stream *s);
void unmatched_free(struct unmatched *u);

#endif
