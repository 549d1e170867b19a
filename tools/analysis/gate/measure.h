/* measure.h: takes the figures that one limit is about from a session and its baseline, and finds the stacks behind
 * one. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_GATE_MEASURE_H
#define HEAPWIRE_TOOLS_ANALYSIS_GATE_MEASURE_H

#include "tools/analysis/compare/pool_ids.h"
#include "tools/analysis/gate/budget.h"
#include "tools/analysis/gate/lost.h"

struct subjects {
    const struct source *sources[COMPARE_SIDES]; /* The baseline, which may be NULL, and the session. */
    struct suppressions *suppressions;
    bool allows_unseen_calls;
};

/* Of one allocator, or of the process. */
struct figure {
    const char *allocator, *name;
    const struct compare_allocator *row; /* NULL for the process. */
    uint64_t of[COMPARE_SIDES];          /* Only a limit on growth has one for the baseline. */
    uint64_t time_ns[COMPARE_SIDES];     /* When a peak was reached, or the snapshot taken. */
    bool matches[COMPARE_SIDES];         /* The selection has something of it. */
    struct noise noise[COMPARE_SIDES];   /* Of `of`. */
    uint64_t suppressed_bytes;
    uint64_t snapshot; /* For lost bytes: the number of the one that has judged the allocator, or 0. */

    uint64_t game_frame, over_count; /* The first of the largest frames, and how many are over the limit. */
    uint64_t highest_possible;       /* Among estimates: the most that any frame may have, within its error. */
    bool game_frame_is_open;
};

struct measurement {
    ARRAY(struct figure) figures;
    uint64_t game_frame_count;
    struct pool_ids ids;          /* What was asked of each side. */
    struct comparison comparison; /* For unfreed bytes, it has the stacks. */
    struct lost_blocks lost;      /* For lost bytes. */
};

/* `filter`, unless NULL, replaces the selection's. Release *out with measure_release(), also after a failure. */
int measure_limit(const struct subjects *subjects, const struct limit *limit, const char *filter,
                  struct measurement *out, struct heapwire_error *err);
void measure_release(struct measurement *m);

/* What was live at a peak or allocated in a frame. Release *out with compare_release(), also after a failure. */
int measure_causes(const struct subjects *subjects, const struct limit *limit, const struct figure *figure,
                   struct comparison *out, struct heapwire_error *err);

#endif
