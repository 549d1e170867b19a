/* internal.h: what the files behind fold.h share. Each part is named after the file that works on it. */
#ifndef HEAPWIRE_SERVER_INGEST_FOLD_INTERNAL_H
#define HEAPWIRE_SERVER_INGEST_FOLD_INTERNAL_H

#include "proto/base/map.h"
#include "server/ingest/fold/fold.h"
#include "server/store/extents.h"
#include "server/store/folded_rows.h"
#include "server/store/sampling.h"

/* An anchor is a moment before the window at which the totals of each site stay known. */
struct anchor {
    uint64_t position;
    uint64_t rank; /* From 1 for a mark or a failed allocation. Those of low rank are given up first. */
};

/* A chunk of LIST_HISTORY ends at an anchor, or at the window. Its low_id is the coarsest step of which a multiple
 * falls there, and its high_id is the rank with these flags. */
enum { RANK_OF_SNAPSHOT = 255, RANK_MASK = 255, AT_RESIDENT_PEAK = 256, AT_PRIVATE_PEAK = 512 };

enum { PROCESS_PEAKS = 2 }; /* Resident, and private. */

struct anchors {
    ARRAY(struct anchor) coming; /* Within the step, by position. */
    size_t next;
    ARRAY(struct moment) snapshots;
    uint64_t process_peak_ns[PROCESS_PEAKS];
    struct map uses_by_name; /* Of the marks that folding has passed, by the name's hash. */
};

struct sized_chunk {
    struct chunk chunk;
    uint64_t size_bytes;
    bool is_anchor; /* Worked out anew by each thinning. */
};

struct history {
    ARRAY(struct sized_chunk) chunks;       /* By position. */
    ARRAY(struct tally) figures, variances; /* By site: the sums of the chunk that is being made. */
    ARRAY(uint64_t) touched;                /* A bit per site. */
    uint64_t added_rows;                    /* In this step. */
};

struct intervals {
    ARRAY(struct folded_counter) by_allocator; /* Of the open interval. end_bytes carries over. */
    ARRAY(uint32_t) touched;
    struct moment start; /* Of the open interval. */
    uint64_t row_count, merged_row_count, merged_step_ns;
};

/* What has become of an allocation. */
struct fate {
    uint32_t site;
    bool has_ended, is_in_snapshot;
};

struct kept {
    struct chunk_directory allocations, frees, ended;
    ARRAY(struct fate) fates; /* By id, within the step. */
    struct kept_records new_allocations, new_frees;
    ARRAY(uint64_t) new_ended;
};

/* A sweep goes through the kept allocations and then the kept frees, a little in each step. */
struct sweep {
    enum { SWEEP_IDLE, SWEEP_ALLOCATIONS, SWEEP_FREES } phase;
    struct map ended, coming_ended; /* Ids: for this sweep, and for the next. */
    size_t next, ended_chunk_count; /* The second: the first so many of kept.ended are for this sweep. */
    struct kept_records rows, looked_up;
    uint64_t looked_up_chunk_id;
};

struct used {
    ARRAY(struct extents) by_allocator;
    struct chunk_directory chunks;
    uint32_t saved_checksum;
};

/* What can be deleted once the views that are older than it have closed. */
struct removal {
    struct window window;
    ARRAY(uint64_t) chunk_ids;
    uint64_t size_bytes, last_older_frees_id;
    bool is_pending;
};

struct removals {
    struct removal waiting, newest;
    struct window purged;
    uint64_t last_older_frees_id;
};

struct folder {
    struct store *source, *store;
    struct window window;
    struct sampling sampling;
    uint64_t page_bytes;
    uint64_t last_ns; /* Of the last record that was folded. */
    bool is_loaded;

    /* Of the call under way. */
    const struct fold_step *step;
    struct heapwire_error *err;

    struct anchors anchors;
    struct history history;
    struct intervals intervals;
    struct kept kept;
    struct sweep sweep;
    struct used used;
    struct removals removals;

    ARRAY(uint32_t)
    far_sites; /* By position within the step: the allocation's site plus 1, of a free of an older one. */
    struct map far_chunk_starts; /* By chunk: the position of its first free, plus 1. */
    struct block_reader blocks;
    struct chunk_reader reader;
    struct chunk_writer writer;
    struct codec codec;
};

/* The steps are 1, 5, 10, 50 ns and so on up to 1 s, then 5, 10 and 30 s, 1, 5, 10 and 30 min, and then hours. Each
 * divides the next. */
uint64_t step_after(uint64_t step_ns);

/* How much the history may take. */
uint64_t folder_history_budget(const struct folder *f);

/* Saves f->writer as a new chunk of the list, and gives its row. */
int folder_save_chunk(struct folder *f, enum list list, struct chunk *out);

/* anchors.c */
int anchors_load(struct folder *f);
int anchors_find(struct folder *f);
bool anchors_has_peak_at(const struct folder *f, uint64_t position);

/* history.c */
int history_load(struct folder *f);
int history_thin(struct folder *f);
int history_reopen(struct folder *f); /* Takes the last chunk up again, since the window's start is no anchor yet. */
int history_close(struct folder *f, uint64_t position, uint64_t step_ns, uint64_t rank);
bool history_ends_at(const struct folder *f, uint64_t position);

/* intervals.c */
int intervals_load(struct folder *f);
int intervals_close(struct folder *f);
int intervals_merge(struct folder *f);

/* kept.c */
int kept_add_free(struct folder *f, const struct record *r, uint64_t position, uint32_t allocation_site,
                  bool is_in_snapshot);
int kept_add_allocations(struct folder *f, const struct record *records, size_t count, uint64_t position);
int kept_save(struct folder *f);
int kept_save_chunk(struct folder *f, enum list list, const struct kept_record *rows, size_t count, struct chunk *out);
int kept_save_ended(struct folder *f);

/* sweep.c */
int sweep_load(struct folder *f);
int sweep_advance(struct folder *f, uint64_t row_count);

/* used.c */
int used_load(struct folder *f);
int used_save(struct folder *f);

/* removal.c */
int removal_open(struct folder *f);
int removal_add_chunk(struct folder *f, enum list list, const struct chunk *chunk);
int removal_add_folded(struct folder *f, const struct window *before);

#endif
