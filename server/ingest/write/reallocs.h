/* reallocs.h: pairs the free of each realloc with its allocation, and writes LIST_REALLOCS. A zeroed one is empty.
 * Threads: one at a time. */
#ifndef HEAPWIRE_SERVER_INGEST_WRITE_REALLOCS_H
#define HEAPWIRE_SERVER_INGEST_WRITE_REALLOCS_H

#include "server/store/chunks.h"

/* A block that one of a realloc's two events is about. */
struct realloc_block {
    uint64_t id; /* 0 for a freed block that the session has not seen made. */
    uint64_t address, size_bytes;
    uint32_t thread;
    uint32_t pool; /* 0 for the heap, or else one more than the custom allocator's id. */
};

struct pending_realloc {
    struct realloc_block freed;
    uint64_t next_address;
};

struct reallocs {
    ARRAY(struct pending_realloc) pending; /* While it is empty, no allocation needs reallocs_end(). */
    struct chunk_writer list;
    bool unsaved;
};

/* Takes note of a free whose event has a successor, which is as that event has it. */
int reallocs_begin(struct reallocs *r, struct realloc_block freed, uint64_t successor, struct heapwire_error *err);

/* Lists the allocation if it is the successor of such a free. */
int reallocs_end(struct reallocs *r, struct realloc_block made, struct store *s, struct codec *codec,
                 struct heapwire_error *err);

/* The last chunk is written again as it grows. */
int reallocs_flush(struct reallocs *r, struct store *s, struct codec *codec, struct heapwire_error *err);

void reallocs_free(struct reallocs *r);

#endif
