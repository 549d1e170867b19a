/* view.h: a session as of one moment, from the inside. Each part is read when a query first needs it, and is checked
 * then, so that the rest of the query code can trust every index. Threads: one at a time. */
#ifndef HEAPWIRE_SERVER_QUERY_VIEW_VIEW_H
#define HEAPWIRE_SERVER_QUERY_VIEW_VIEW_H

#include "proto/base/map.h"
#include "server/query/query.h"
#include "server/store/allocator.h"
#include "server/store/block_reader.h"
#include "server/store/chunks.h"
#include "server/store/survivors.h"

struct block_entry {
    struct block_info info;
    size_t summary_start, summary_end; /* In view.summaries. */
};

struct tag {
    char *name;
    uint32_t parent; /* A lower index. */
    uint32_t depth, path_bytes;
};

/* The row of the table `evidence`. */
struct evidence {
    uint64_t unmatched_heap_free_count, unmatched_heap_free_stack, superseded_heap_count, superseded_heap_stack;
    uint64_t older_heap_bytes, ambiguous_free_count, private_growth_bytes, static_bytes;
    uint64_t peak_resident_bytes, child_peak_resident_bytes, running_child_count, has_other_malloc;
};

struct view {
    struct store *store;
    struct store *snapshot; /* From capture_snapshot(): the file as of the same moment. Release it early. */
    struct arena arena;

    /* Always there. */
    Heapwire__Session session; /* Without its long lists. */
    Heapwire__ExitStatus exit_status;
    ARRAY(Heapwire__Gap) gaps;
    struct evidence evidence;
    const char *end_detail;
    uint64_t record_count, resolved_code_count, custom_superseded_count;
    bool summarized, began_late, has_evidence;
    unsigned rollback_count; /* The store's, when the view was made. */

    /* coverage_assess(). Queries add warnings of their own. */
    ARRAY(char *) warnings, caveats;
    bool heap_frees_unseen;

    /* view_need_allocators() */
    ARRAY(struct allocator) allocators;
    uint32_t *allocator_order; /* Their ids, as answers list them. */

    /* view_need_contents() */
    bool has_contents;
    ARRAY(struct block_entry) blocks;
    struct bytes summaries;
    ARRAY(struct site) sites;
    struct chunk_directory far_frees, checkpoints, stored_survivors;
    struct cut end;

    /* view_need_survivors(), on a session that has none stored */
    struct survivors *survivors;

    /* view_need_names() */
    struct names *names;

    /* view_need_tags() */
    bool has_tags;
    ARRAY(struct tag) tags; /* Tag 0 stands for none, and has depth 0. */

    /* view_need_threads() */
    bool has_threads;
    ARRAY(Heapwire__Thread) threads;
    struct map thread_by_id; /* Its index plus 1. */

    struct block_reader reader;
    size_t read_block_plus_1;
    unsigned read_columns;
    uint64_t blocks_decoded;
    struct chunk_reader chunk_reader;
};

/* Shares the store. If survivors is not NULL it takes them over, also when it fails, and leaves them empty. The view
 * can answer once it has been through coverage_assess(). */
int view_of_store(struct store *s, struct survivors *survivors, struct view **out, struct heapwire_error *err);

int view_need_allocators(struct view *v, struct heapwire_error *err);
int view_need_contents(struct view *v, struct heapwire_error *err); /* Allocators too. */
int view_need_threads(struct view *v, struct heapwire_error *err);

/* In survivors_replay.c. A session that was not summarized has its survivors worked out from all its blocks. */
int view_need_survivors(struct view *v, struct heapwire_error *err);

/* Of any allocator that holds memory, which address space and mapped files do not. After view_need_allocators(). */
uint64_t view_largest_peak_bytes(const struct view *v);

char *view_thread_name(const struct view *v, uint32_t thread);

/* Decodes a block into v->reader, where it stays until another is read. wanted has BLOCK_WANT_ bits. */
int view_read_block(struct view *v, size_t block, unsigned wanted, struct heapwire_error *err);

/* The block that has the allocation, whose id is from 1 to below v->end.next_id. */
size_t view_block_of_id(const struct view *v, uint64_t id);

/* The file lacks its summary, or still uses SQLite's log: the session is live, or a full disk left it so. */
static inline bool view_is_unfinished(const struct view *v)
{
    return !v->summarized || store_has_log(v->store);
}

static inline uint64_t view_block_start(size_t block)
{
    return (uint64_t)block << BLOCK_SHIFT;
}

/* The first allocation at or after the block's start. block may be the count. */
static inline uint64_t view_block_first_id(const struct view *v, size_t block)
{
    return block < v->blocks.count ? v->blocks.items[block].info.first_id : v->end.next_id;
}

/* Reads the next entry of a block's summary. *at starts as its summary_start. Returns false at the end. */
bool view_next_summary(const struct view *v, size_t block, size_t *at, uint64_t fields[SUMMARY_FIELDS]);

__attribute__((format(printf, 3, 4))) int view_warn(struct view *v, struct heapwire_error *err, const char *format,
                                                    ...);

/* Warns with the first column of up to max_count rows, counts all rows, and closes the cursor. */
int view_warn_of_rows(struct view *v, struct cursor c, size_t max_count, size_t *count);
int view_warn_of_symbols(struct view *v, struct heapwire_error *err);

#endif
