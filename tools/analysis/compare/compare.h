/* compare.h: what changed between two sessions, or two ranges of one, per allocator and per stack. It asks ordinary
 * queries, so each side may be behind another collector. It prints nothing and has no global state.
 *
 *     struct source a, b;   // source_open() for each
 *     struct comparison c;
 *     rc = compare_run(&(struct compare_request){.sides = {{.source = &a}, {.source = &b}}}, &c, err);
 *     ...                   // c.allocators, c.stacks, c.warnings; merged_tree.h makes the tree
 *     compare_release(&c);
 *
 * docs/comparing.md has the rules by which stacks and allocators are matched. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_COMPARE_COMPARE_H
#define HEAPWIRE_TOOLS_ANALYSIS_COMPARE_COMPARE_H

#include "proto/base/array.h"
#include "proto/estimate/estimate.h"
#include "tools/analysis/base/sentences.h"
#include "tools/analysis/session/source.h"
#include "tools/analysis/session/stack_frames.h"

enum compare_side { COMPARE_BEFORE, COMPARE_AFTER, COMPARE_SIDES };

enum compare_value {
    COMPARE_UNFREED_BYTES,
    COMPARE_ALLOCATED_BYTES,
    COMPARE_ALLOCATION_COUNT,
    COMPARE_UNFREED_COUNT,
    COMPARE_VALUES
};

struct compare_totals {
    uint64_t of[COMPARE_SIDES][COMPARE_VALUES];
    /* Of a side whose figures are estimates. Otherwise 0. */
    float variance[COMPARE_SIDES][COMPARE_VALUES];
    uint32_t interval_bytes[COMPARE_SIDES];
};

struct compare_allocator {
    const char *allocator, *name;   /* As after, if it is there then. */
    const char *ids[COMPARE_SIDES]; /* Such as "custom:7", or NULL in a session that never used it. */
    struct compare_totals totals;   /* Without the stacks that were set aside. */
    struct compare_totals set_aside;
    uint64_t peak_bytes[COMPARE_SIDES], peak_ns[COMPARE_SIDES], peak_error[COMPARE_SIDES];
    bool not_captured[COMPARE_SIDES]; /* That side's zeros say nothing, so none of its stacks counts as differing. */
};

struct compare_stack {
    uint32_t allocator; /* Index into `allocators`. */
    struct stack stack; /* Into `stack_frames`. Its lines are those that most likely changed. */
    struct compare_totals totals;
    bool differs;   /* Between estimates, by more than chance. */
    bool unmatched; /* It has frames without symbols that cannot be matched, and was matched by its other frames. */
};

/* A module that has frames on either side. */
struct compare_module {
    const char *name;
    bool seen[COMPARE_SIDES];
    const Heapwire__Module *of[COMPARE_SIDES]; /* Where seen and known. Valid while the sources are open. */
    bool shared_build[COMPARE_SIDES];          /* The other session has this side's build id too. */
    bool named_once;                           /* It has symbols on one side only. */
    bool unmatched;                            /* Some of its frames are. */
};

/* Returns true to leave a stack out of the comparison. */
typedef bool compare_set_aside_fn(void *context, enum compare_side side, const struct stack_frames *stack_frames,
                                  struct stack stack, const Heapwire__Totals *totals);

struct compare_request {
    struct {
        const struct source *source;          /* Before, it may be NULL, which stands for an empty session. */
        const Heapwire__Selection *selection; /* May be NULL. */
        const char *label; /* Begins its warnings and errors. NULL for "before" and "after", or empty. */
    } sides[COMPARE_SIDES];
    enum compare_value sort;
    bool after_needs_names;          /* Otherwise a tag or allocator name need only be known on one side. */
    bool peaks;                      /* With a filter in the selection, this makes the collector read every event. */
    bool unfreed_only;               /* Stacks with nothing unfreed are not fetched. Allocators still count them. */
    bool totals_only;                /* No stacks are. */
    compare_set_aside_fn *set_aside; /* May be NULL. */
    void *context;
};

struct comparison {
    ARRAY(struct compare_allocator) allocators;
    ARRAY(struct compare_stack) stacks; /* The first differing_count differ, and have the largest change first. */
    size_t differing_count;
    bool has_noise; /* There are two sides, and one has estimates. */
    struct stack_frames stack_frames;
    uint32_t *functions; /* Per frame: a number from 1 that frames share if they match. */
    ARRAY(struct compare_module) modules;
    enum compare_value sort;

    const Heapwire__Status *status[COMPARE_SIDES]; /* NULL for a side without a source. */
    bool complete;                                 /* Both sessions are. */
    struct sentences warnings;                     /* Those of both sessions too. Show them. */

    Heapwire__Response *answers[COMPARE_SIDES][2]; /* What the above points into. */
};

/* The sources may be closed afterwards. Release *out with compare_release(), also after a failure. */
int compare_run(const struct compare_request *request, struct comparison *out, struct heapwire_error *err);
void compare_release(struct comparison *c);

/* Whether both sides captured its kind. */
bool compare_is_comparable(const struct compare_allocator *a);

/* Whether a frame is of the same function as the one that it calls. Such frames play no part in matching. */
bool compare_repeats(const struct comparison *c, struct stack stack, size_t at);

/* After less before, held within what int64_t can say. */
int64_t compare_difference(uint64_t before, uint64_t after);
int64_t compare_change(const struct compare_totals *t, enum compare_value value);

static inline bool compare_is_sampled(const struct compare_totals *t)
{
    return t->interval_bytes[COMPARE_BEFORE] || t->interval_bytes[COMPARE_AFTER];
}

void compare_add(struct compare_totals *sum, const struct compare_totals *more);

/* For qsort(): the larger change in `first` whatever its sign, growth before shrinking, then the other values. */
int compare_order(const struct compare_totals *a, const struct compare_totals *b, enum compare_value first);

#endif
