/* window.h: what a session keeps of the records before its window, and the refusal of all that it does not keep.
 *
 * The first entries of the view's blocks stand for that part, one for each chunk of kept allocations. So every id and
 * position has a block, and view_read_block() refuses those that are folded. */
#ifndef HEAPWIRE_SERVER_QUERY_VIEW_WINDOW_H
#define HEAPWIRE_SERVER_QUERY_VIEW_WINDOW_H

#include "proto/base/map.h"
#include "server/query/view/blocks.h"
#include "server/store/folded_rows.h"
#include "server/store/window.h"

struct folded {
    /* view_need_contents() */
    size_t block_count;
    struct folded_counters counters;
    struct chunk_directory allocations, frees, ended, history, extents;

    /* view_need_kept_frees() */
    bool has_frees;
    struct kept_records free_rows; /* By id, and then in order. */
    struct map ended_ids;          /* Of the allocations whose rows only await their removal. */

    /* view_read_kept() */
    size_t read_block_plus_1;
    struct kept_records rows; /* By id. */
};

/* For blocks_read_directory(). It adds the entries that stand for the folded part. */
int folded_read_directories(struct view *v, struct heapwire_error *err);
void folded_free(struct folded *f);

/* Fails with the time from which the session can answer. `what` is such as "the frees of this range". */
int view_refuse_folded(const struct view *v, const char *what, struct heapwire_error *err);

/* Likewise for a question that can be answered only from a later time than the window's. */
int view_refuse_before(const struct view *v, const char *what, uint64_t time_ns, struct heapwire_error *err);

/* Decodes the kept allocations of a folded block into v->folded.rows, where they stay until another is read. They are
 * those that were live at the window's start or at a snapshot, and some that pair with such a one. */
int view_read_kept(struct view *v, size_t block, struct heapwire_error *err);

/* The index of an allocation in v->folded.rows, or their count. */
size_t folded_find_row(const struct folded *f, uint64_t id);

/* The record of an allocation from before the window. It refuses one that is not kept. */
int view_find_kept(struct view *v, uint64_t id, struct record *out, struct heapwire_error *err);

/* Fills v->folded.free_rows with each free before the window of each kept allocation. */
int view_need_kept_frees(struct view *v, struct heapwire_error *err);

/* The index of the first of them whose id is at least that. */
size_t folded_find_frees(const struct folded *f, uint64_t id);

/* Visits all kept records, by id, each allocation followed by its frees. visit must not read from the view. */
typedef int kept_fn(void *context, struct record_span records);
int view_visit_kept(struct view *v, kept_fn *visit, void *context, struct heapwire_error *err);

/* Whether the totals of each site are known at a position that is not after the window's. */
bool view_has_history_at(const struct view *v, uint64_t position);

/* Visits what each site did between two such positions, in several rows. It refuses any other positions. */
int view_visit_history(struct view *v, uint64_t from, uint64_t to, history_row_fn *visit, void *context,
                       struct heapwire_error *err);

#endif
