/* fold.h: moves a session's window forward. It turns the oldest records into what is kept of them: the allocations
 * that are still live, totals per site, and coarse counters.
 *
 * It works from the file alone and within the caller's transaction, so every commit is a whole session and a reopened
 * file can go on. After a failure, roll back and close it. Threads: one at a time. */
#ifndef HEAPWIRE_SERVER_INGEST_FOLD_FOLD_H
#define HEAPWIRE_SERVER_INGEST_FOLD_FOLD_H

#include "server/store/allocator.h"
#include "server/store/block_reader.h"
#include "server/store/lists.h"
#include "server/store/window.h"

struct folder;

/* `source` has the records and the far frees, and `store` gets the result. They are the same unless a cut is being
 * made. Both are borrowed, and `store` has a row in `window`. The caller releases *out with folder_close(). */
int folder_open(struct store *source, struct store *store, uint64_t page_bytes, struct folder **out,
                struct heapwire_error *err);
void folder_close(struct folder *f); /* Accepts NULL. */

const struct window *folder_window(const struct folder *f);

enum { FOLD_MAX_BLOCKS = 64 };

struct fold_step {
    const struct block_info *blocks; /* From the window's first on. There may be none. */
    size_t block_count;
    struct moment end; /* The new window's start. It lies in the last block, or just after it. */
    const struct site *sites;
    size_t site_count;
    const struct allocator *allocators;
    size_t allocator_count;
};

/* Where the end lies within a block, the caller must then store the rest of that as the window's first block. */
int folder_fold(struct folder *f, const struct fold_step *step, struct heapwire_error *err);

/* Deletes what folding has replaced, as far as no view of the store can still ask for it. */
int folder_purge(struct folder *f, struct heapwire_error *err);

/* About how much is still to be deleted. */
uint64_t folder_pending_bytes(const struct folder *f);

#endif
