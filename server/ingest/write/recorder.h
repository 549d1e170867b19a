/* recorder.h: takes matched allocations and frees in their final order, and writes the blocks, the index of far frees,
 * the checkpoints and the totals that queries read.
 *
 * The calls that run per event return no error. The first failure stays in r->failure, after which the recorder goes on
 * harmlessly and recorder_flush() refuses. Threads: one at a time. */
#ifndef HEAPWIRE_SERVER_INGEST_WRITE_RECORDER_H
#define HEAPWIRE_SERVER_INGEST_WRITE_RECORDER_H

#include "proto/base/map.h"
#include "server/ingest/write/reallocs.h"
#include "server/store/allocator.h"
#include "server/store/block_writer.h"
#include "server/store/chunks.h"
#include "server/store/sampling.h"
#include "server/store/survivors.h"

struct allocator_state {
    struct allocator row;
    uint64_t block_allocations, block_frees, block_peak_bytes, block_peak_ns;
    bool in_block; /* It is in r->block_allocators. */
    bool unsaved;
};

/* The site that a stack had last, which is nearly always its only one. */
struct stack_site {
    uint32_t site, allocator_plus_1;
};

struct site_totals {
    uint64_t values[TOTAL_COLUMNS];
};

/* Far frees are kept apart by how long the allocation lived, in steps of 4. A chunk then holds only allocations from
 * shortly before its frees, relative to their lifetimes, so few chunks bear on any one moment. */
enum { FAR_LEVELS = 26, FAR_CHUNK_ROWS = 8192 };

/* Gathers what frees take from the allocations before an id, for as long as it is in the recorder's list. */
struct watch {
    struct watch *next;
    uint64_t end_id;
    ARRAY(struct live_block) taken; /* Without addresses. */
    struct heapwire_error failure;
};

struct recorder {
    struct block_writer block;
    uint32_t block_records;               /* Of a full block. */
    uint64_t block_number, block_start;   /* The second is the position of its first record. */
    ARRAY(struct stack_site) stack_sites; /* By stack node. Its count is one more than the nodes defined. */
    ARRAY(struct site_totals) site_totals;
    ARRAY(struct site_totals) site_variances; /* Empty unless the heap is sampled. */
    ARRAY(struct site) sites;
    ARRAY(struct allocator_state) allocators;
    ARRAY(uint32_t) block_allocators;
    bool has_heap_handles;
    struct watch *watches;
    struct sampling sampling; /* As the store has it. */

    struct map site_by_pair; /* Only for stacks that have more than one. */
    struct map tag_nodes;    /* By node: its tag << 32 | its stack, plus 1. */
    struct map allocator_by_key[ALLOCATOR_KINDS];
    struct chunk_writer new_sites, far_frees[FAR_LEVELS];
    struct reallocs reallocs;
    uint64_t saved_position, checkpoint_position;
    struct bytes summary;
    struct codec codec;
    struct store *store;
    struct heapwire_error failure;
};

/* Borrows the store. Call recorder_free() even after a failure. */
int recorder_init(struct recorder *r, struct store *store, uint32_t block_records, struct heapwire_error *err);
void recorder_free(struct recorder *r);

/* Finds or adds a custom allocator or a Windows heap. */
int recorder_allocator(struct recorder *r, enum allocator_kind kind, uint64_t key, uint32_t *out,
                       struct heapwire_error *err);

/* Says that a node stands for that stack under that tag. */
int recorder_add_tag_node(struct recorder *r, uint32_t node, uint32_t stack, uint32_t tag, struct heapwire_error *err);

/* Splits an event's node into its stack and its tag. */
struct site recorder_describe_site(const struct recorder *r, uint32_t allocator, uint32_t node);

/* Writes all that is so far only in memory. The last block and chunks are written again as they grow. */
int recorder_flush(struct recorder *r, struct heapwire_error *err);

int recorder_checkpoint(struct recorder *r, struct heapwire_error *err);

/* These write to any store: a far free to its chunk, a block's rows, and an allocator's. */
int recorder_put_far_free(struct chunk_writer *w, const uint64_t row[FAR_COLUMNS], struct heapwire_error *err);
int recorder_put_block(struct store *s, uint64_t number, struct block_info info, const struct bytes *blob,
                       const uint8_t *summary, size_t summary_bytes, struct heapwire_error *err);
int recorder_put_bounds(struct store *s, uint64_t number, const struct block_bounds *b, struct heapwire_error *err);
int recorder_put_allocator(struct store *s, const struct sampling *sampling, size_t id, const struct allocator *a,
                           struct heapwire_error *err);

/* Folding has removed the chunks of far frees that end before the position, so those must not be written again. */
void recorder_drop_far_frees(struct recorder *r, uint64_t position);

static inline struct moment recorder_now(const struct recorder *r, uint64_t time_ns)
{
    return (struct moment){r->block_start + r->block.record_count, r->block.next_id, time_ns};
}

/* The rare paths of the calls below. */
uint32_t recorder_find_site(struct recorder *r, uint32_t allocator, uint32_t stack);
void recorder_enter_block(struct recorder *r, uint32_t allocator);
void recorder_index_far_free(struct recorder *r, unsigned kind, uint64_t time_ns, uint64_t id, uint32_t site,
                             uint64_t size_bytes);
void recorder_tell_watches(struct recorder *r, unsigned kind, uint64_t id, uint32_t site, uint64_t size_bytes);
void recorder_seal_block(struct recorder *r);
void recorder_count_sample(struct recorder *r, uint32_t allocator, uint32_t site, unsigned kind, uint64_t id,
                           uint64_t size_bytes, uint64_t time_ns);

static inline uint32_t recorder_site(struct recorder *r, uint32_t allocator, uint32_t stack)
{
    struct stack_site last = r->stack_sites.items[stack];
    if (__builtin_expect(last.allocator_plus_1 == allocator + 1, true)) return last.site;
    return recorder_find_site(r, allocator, stack);
}

__attribute__((always_inline)) static inline void recorder_count_under(struct recorder *r, uint32_t allocator,
                                                                       struct tally t, uint64_t time_ns)
{
    struct allocator_state *a = &r->allocators.items[allocator];
    if (__builtin_expect(!a->in_block, false)) recorder_enter_block(r, allocator);
    a->block_allocations += t.allocation_count;
    a->block_frees += t.free_count;
    a->row.totals.count += t.allocation_count;
    a->row.totals.bytes += t.allocated_bytes;
    a->row.totals.unfreed_count += t.live_count;
    a->row.totals.unfreed_bytes += t.live_bytes;

    uint64_t live_bytes = a->row.totals.unfreed_bytes;
    if (!t.allocation_count || live_bytes <= a->block_peak_bytes) return;
    a->block_peak_bytes = live_bytes;
    a->block_peak_ns = time_ns;
    if (live_bytes <= a->row.peak_bytes) return;
    a->row.peak_bytes = live_bytes;
    a->row.peak_variance = a->row.totals.variance.unfreed_bytes;
    a->row.peak = recorder_now(r, time_ns);
}

static inline void site_totals_add(struct site_totals *totals, struct tally t)
{
    totals->values[TOTAL_ALLOCATIONS] += t.allocation_count;
    totals->values[TOTAL_ALLOCATED_BYTES] += t.allocated_bytes;
    totals->values[TOTAL_FREES] += t.free_count;
    totals->values[TOTAL_FREED_BYTES] += t.freed_bytes;
}

/* Counts the record that was just put into the block, and writes the block if that has filled it. */
__attribute__((always_inline)) static inline void recorder_count(struct recorder *r, uint32_t allocator, uint32_t site,
                                                                 struct tally t, uint64_t time_ns)
{
    site_totals_add(&r->site_totals.items[site], t);
    recorder_count_under(r, allocator, t, time_ns);
    if (allocator != ALLOCATOR_HEAP && r->allocators.items[allocator].row.kind == ALLOCATOR_HEAP_HANDLE)
        recorder_count_under(r, ALLOCATOR_HEAP, t, time_ns);
    if (__builtin_expect(r->block.record_count == r->block_records, false)) recorder_seal_block(r);
}

/* What a free must be told of its allocation. */
struct allocation_ref {
    uint64_t id;
    uint32_t site;
};

/* While this holds, a caller may say `is_plain` below for the heap, which spares some checks. */
static inline bool recorder_is_plain(const struct recorder *r)
{
    return !r->sampling.interval_bytes && !r->has_heap_handles && !r->watches;
}

/* The next two are recorder_allocate() in two steps, for a caller that has to keep the reference. */
static inline struct allocation_ref recorder_next_allocation(struct recorder *r, const struct origin *o,
                                                             uint32_t allocator)
{
    return (struct allocation_ref){r->block.next_id, recorder_site(r, allocator, o->stack)};
}

__attribute__((always_inline)) static inline void recorder_put_allocation(struct recorder *r, const struct origin *o,
                                                                          uint32_t allocator, uint32_t site,
                                                                          uint64_t address, uint64_t size_bytes,
                                                                          uint64_t detail, bool is_plain)
{
    uint64_t id = block_put_allocation(&r->block, o, site, address, size_bytes, detail);
    if (!is_plain && r->sampling.interval_bytes)
        recorder_count_sample(r, allocator, site, 0, id, size_bytes, o->time_ns);
    else
        recorder_count(r, allocator, site, tally_record(0, weight_exact(size_bytes)), o->time_ns);
}

__attribute__((always_inline)) static inline struct allocation_ref
recorder_allocate(struct recorder *r, const struct origin *o, uint32_t allocator, uint64_t address, uint64_t size_bytes,
                  uint64_t detail)
{
    struct allocation_ref ref = recorder_next_allocation(r, o, allocator);
    recorder_put_allocation(r, o, allocator, ref.site, address, size_bytes, detail, false);
    return ref;
}

/* kind is as for block_put_free(). */
__attribute__((always_inline)) static inline void recorder_put_free(struct recorder *r, const struct origin *o,
                                                                    uint32_t allocator, struct allocation_ref of,
                                                                    unsigned kind, uint64_t address,
                                                                    uint64_t size_bytes, uint64_t detail, bool is_plain)
{
    uint32_t site = recorder_site(r, allocator, o->stack);
    if (of.id < r->block.first_id) recorder_index_far_free(r, kind, o->time_ns, of.id, of.site, size_bytes);
    if (!is_plain && r->watches) recorder_tell_watches(r, kind, of.id, of.site, size_bytes);
    block_put_free(&r->block, kind, o, site, of.id, address, size_bytes, detail);
    if (!is_plain && r->sampling.interval_bytes)
        recorder_count_sample(r, allocator, site, kind | RECORD_FREE, of.id, size_bytes, o->time_ns);
    else
        recorder_count(r, allocator, site, tally_record(kind | RECORD_FREE, weight_exact(size_bytes)), o->time_ns);
}

__attribute__((always_inline)) static inline void recorder_release(struct recorder *r, const struct origin *o,
                                                                   uint32_t allocator, struct allocation_ref of,
                                                                   unsigned kind, uint64_t address, uint64_t size_bytes,
                                                                   uint64_t detail)
{
    recorder_put_free(r, o, allocator, of, kind, address, size_bytes, detail, false);
}

#endif
