/* budget.h: the limits that `check` judges a session by, from options and from budget files. Failures
 * are HEAPWIRE_EINVALID. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_GATE_BUDGET_H
#define HEAPWIRE_TOOLS_ANALYSIS_GATE_BUDGET_H

#include "tools/analysis/gate/suppressions.h"
#include "tools/analysis/input/option.h"

enum limit_measure {
    MEASURE_UNFREED,
    MEASURE_LOST,
    MEASURE_PEAK,
    MEASURE_GAME_FRAME_ALLOCATIONS,
    MEASURE_GAME_FRAME_BYTES
};

/* A growth given as a share of the baseline counts in these parts. */
enum { LIMIT_PARTS_PER_PERCENT = 10000 };

struct limit {
    enum limit_measure measure;
    bool of_growth;  /* It bounds how far the measure may rise above the baseline's. */
    bool is_share;   /* `value` is in LIMIT_PARTS_PER_PERCENT. */
    bool of_process; /* `allocator` is "resident" or "private". */
    uint64_t value;
    const char *allocator;       /* As in a selection, where it may stand for several. NULL for each there is. */
    bool allocator_from_section; /* For want of any other. */
    const char *section;         /* Empty for an option, and above a file's first section. */
    const char *origin;          /* Such as "budget.ini:12" or "--max-peak". */
    /* Its `allocators` are the command line's, outside which the limit cannot be judged. */
    const Heapwire__Selection *selection;
};

/* Starts zeroed. */
struct budget {
    ARRAY(struct limit) limits;
    struct suppressions suppressions;
    struct memory_owner owner; /* Of what the limits point to. */
};

/* A way to state a limit. Its name is both an option of `check` and a key in a budget file. */
struct limit_key {
    const char *name;
    unsigned measures; /* A bit for each. */
    bool of_growth;
};

extern const struct limit_key limit_keys[];               /* Ends with an entry that has no name. */
const struct limit_key *limit_find_key(const char *name); /* NULL if there is none. */

/* Adds the limits that "[ALLOCATOR=]VALUE" states. `place` has the section, origin and selection. Without ALLOCATOR,
 * they are for each of `allocators`. */
int budget_add(struct budget *budget, const struct limit_key *key, const char *text, struct limit place,
               struct word_list allocators, struct heapwire_error *err);

/* Whether it has more than times and allocators. */
bool budget_has_filters(const Heapwire__Selection *s);

void budget_release(struct budget *budget);

/* Such as "unfreed" or "peak-growth": the limit's key without its "max-". */
const char *limit_name(const struct limit *limit);

#endif
