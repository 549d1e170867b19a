/* judge.h: holds a session against a budget. A limit passes only if it was really measured: where that is not
 * certain, it is unjudged. It prints nothing. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_GATE_JUDGE_H
#define HEAPWIRE_TOOLS_ANALYSIS_GATE_JUDGE_H

#include "tools/analysis/gate/measure.h"
#include "tools/analysis/gate/whole_run.h"

/* The last of these that any finding has is that of the whole. */
enum outcome { OUTCOME_PASSED, OUTCOME_OVER, OUTCOME_UNJUDGED };

/* What became of one limit in one allocator. */
struct finding {
    const struct limit *limit;
    enum outcome outcome;
    char *allocator, *name;
    bool lacks_older_blocks; /* It is about only what was allocated during a capture that began late. */
    char *reason;            /* Why it is unjudged. The fields below are then not set, but for a lower bound. */
    bool is_lower_bound;     /* The true figure is at least `figure`. */

    struct figure figure; /* Its pointers are not valid. */
    uint64_t allowed;     /* The most that the figure, or its growth, may be. */
    uint64_t error;       /* Of that figure or growth, if it is an estimate. */
    uint64_t game_frame_count;

    /* If it is over: the stacks responsible, largest first by causes->sort. */
    const struct comparison *causes;
    ARRAY(const struct compare_stack *) stacks;

    /* For lost bytes, these take the place of those two. */
    const struct lost_blocks *lost;
    ARRAY(const Heapwire__LostStack *) lost_stacks;
};

struct verdict {
    enum outcome outcome;
    struct sentences problems; /* Why nothing can be judged. There are then no findings. */
    ARRAY(struct finding) findings;
    struct sentences warnings;
    ARRAY(struct comparison *) kept;
    ARRAY(struct lost_blocks *) kept_lost;
};

/* Fails only if a query does for another reason than a name that the session lacks. Release *out with judge_release(),
 * also after a failure. It borrows the budget, and marks the suppressions that were used. */
int judge_run(const struct source *session, const struct source *baseline, struct budget *budget,
              struct allowances allowed, struct verdict *out, struct heapwire_error *err);
void judge_release(struct verdict *v);

#endif
